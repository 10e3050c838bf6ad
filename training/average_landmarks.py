"""Rebuild resources/average_landmarks.json: python -m training.average_landmarks ict_face_model.npz"""

import json
import sys
from pathlib import Path

from facelab.core.landmarks.labels import MANUAL
from facelab.core.simulation.families import ICT

OUT = Path(__file__).parent.parent / "resources" / "average_landmarks.json"


def main(model_file: str) -> None:
    family = ICT.load(model_file)
    points = family.mean[family.landmarks].astype(float)
    points -= points[MANUAL.index("nose_tip")]
    rows = [f'  "{label}": {json.dumps(point.round(2).tolist())}' for label, point in zip(MANUAL, points, strict=True)]
    OUT.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
