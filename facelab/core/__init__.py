"""Everything FaceLab computes and stores. No Qt, no rendering; lengths are millimetres unless stated."""
