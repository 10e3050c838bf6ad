"""Makes `resources/template.npz`."""
