"""The same three points, the second of them missing, as each landmark format holds them."""

import json

POINTS = [[1.5, -2.25, -1300.0], None, [-1.0, -1.0, 0.125]]
_NULLS = [point or [None] * 3 for point in POINTS]
_GROUP = {"labels": [{"label": "nasion", "mask": [0]}], "landmarks": {"points": _NULLS, "connectivity": []}}
_CONTROL_POINTS = [
    {"label": "nasion", "position": POINTS[0]},
    {"label": "b", "position": "", "positionStatus": "undefined"},
    {"label": "c", "position": POINTS[2], "positionStatus": "defined", "description": "Semi"},
]

FILES = {
    "long.csv": "label,x,y,z\nnasion,1.5,-2.25,-1300\nb,,,\nc,-1,-1,0.125\n",
    "wide.csv": "scan,nasion_x,nasion_y,nasion_z,b_x,b_y,b_z,c_x,c_y,c_z\ns,1.5,-2.25,-1300,NA,NA,NA,-1,-1,.125\n",
    "bare.txt": "1.5 -2.25 -1300\nNaN NaN NaN\n-1 -1 0.125\n",
    "slicer.csv": "label,l,p,s,defined\nnasion,1.5,-2.25,-1300,1\nb,0,0,0,0\nc,-1,-1,0.125,1\n",
    "a.mrk.json": json.dumps({"markups": [{"type": "Fiducial", "controlPoints": _CONTROL_POINTS}]}),
    "a.fcsv": "# Markups fiducial file version = 5.2\n# CoordinateSystem = LPS\n"
    '1,1.5,-2.25,-1300,0,0,0,1,1,1,0,nasion,"a, b",,2,0\n2,0,0,0,0,0,0,1,1,1,0,b,,,0,0\n'
    "3,-1,-1,0.125,0,0,0,1,1,1,0,c,,\n",
    "a.pp": '<!DOCTYPE PickedPoints>\n<PickedPoints><point x="1.5" y="-2.25" z="-1300" active="1" name="nasion"/>'
    '<point x="0" y="0" z="0" active="0" name="b"/><point name="c" z="0.125" y="-1" x="-1"/></PickedPoints>',
    "a.tps": "lm3=2\n3 -4.5 -2600\nNA NA NA\nCURVES=1\nPOINTS=1\n-2 -2 0,25\nID=s\nSCALE=0.5\n",
    "a.pts": "Version 1.0\n3\nnasion 1.5e+000 -2.25 -1300\nS001 9999 9999 9999\nC000-000 -1 -1 0.125\n",
    "a.nts": '" a comment\n1 1L 9 1 -999 DIM=3\ns\n1.5 -2.25 -1300 -999\n-999 -999 -1 -1 0.125\n',
    "one.nts": "1 3 3 0 Dim=3\n1.5 -2.25 -1300\nNA NA NA\n-1 -1 0.125\n",
    "morphologika.txt": "[individuals]\n1\n[landmarks]\n3\n[Dimensions]\n3\n[names]\ns\n[rawpoints]\n'#1\n"
    "1.5 -2.25 -1300\n9999 9999 9999\n-1 -1 0.125\n",
    "a.lm3": "# Bosphorus\n\n3 landmarks:\nNose tip\n1.5 -2.25 -1300\nb\nNaN NaN NaN\nChin middle\n-1 -1 0.125\n",
    "a.bnd": "12\t1.5\t-2.25\t-1300\n0 NA NA NA\n7 -1 -1 0.125\n",
    "v1.ljson": json.dumps({"version": 1, "groups": [{"label": "a", "landmarks": [{"point": p} for p in _NULLS]}]}),
    "v2.ljson": json.dumps({"version": 2, **_GROUP}),
    "v3.ljson": json.dumps({"version": 3, "groups": {"LJSON": _GROUP}}),
    "returns.fcsv": "# Markups fiducial file version = 4.13\n1,1.5,-2.25,-1300,0,0,0,1,1,1,1,a,,\r,2,0\n"
    "2,0,0,0,0,0,0,1,1,1,1,b,,\r,0,0\n3,-1,-1,0.125,0,0,0,1,1,1,1,c,,\r,2,0\n",
    "spaces.dta": "1 1L 9 1 9999 Dim=3\n\nSubject 01\n\n1.5 -2.25 -1300\n9999 9999 9999\n-1 -1 0.125\n",
    "end.nts": "1 1E 9 0 dim = 3\n1.5 -2.25 -1300 NA NA NA -1 -1 0.125 s\n",
    "a_landmarks.vtk": "# vtk DataFile Version 4.2\nvtk output\nASCII\nDATASET POLYDATA\nPOINTS 3 float\n"
    "1.5 -2.25 -1300 nan nan nan\n-1 -1 0.125 \nVERTICES 3 6\n1 0 \n1 1 \n1 2 \n",
    "plain.json": json.dumps(dict(zip(("nasion", "b", "c"), POINTS, strict=True))),
}
