"""The probe: the loss's Hessian, its top modes, the gradient noise, and SGD's posterior."""
