"""`ensemble` beside pyautoattack's standard AutoAttack."""
