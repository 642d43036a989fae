"""The probe: the Hessian's top eigenpairs (modes), the gradient noise, and SGD's posterior."""
