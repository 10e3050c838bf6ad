"""Rebuild resources/average_landmarks.json: python -m training.average_landmarks ict_face_model.npz"""

import json
import sys
from pathlib import Path

import numpy as np

OUT = Path(__file__).parent.parent / "resources" / "average_landmarks.json"


def main(model_file: str) -> None:
    model = np.load(model_file)
    points = model["mean"][model["landmark_vertices"]].astype(float)
    labels = model["landmark_names"].tolist()
    points -= points[labels.index("nose_tip")]
    rows = [f'  "{label}": {json.dumps(point.round(2).tolist())}' for label, point in zip(labels, points, strict=True)]
    OUT.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
