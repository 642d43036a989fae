"""Power iteration with Gram-Schmidt."""

import attrs
import torch

import pacrobust as pr
from pacrobust_builtin.estimators.vectors import length, orthogonalize, random_unit


@attrs.frozen(kw_only=True)
class Power(pr.Estimator):
    """The dynamics paper's solver. It finds the largest *magnitudes*, negative ones included."""

    iterations: int = pr.option(
        30, "Iterations per eigenvalue, each one Hessian-vector product.", at_least=1, at_most=10**6
    )

    def solve(
        self, operator: pr.Operator, top: int, *, generator: torch.Generator
    ) -> pr.Eigenpairs:
        vectors = torch.empty(top, operator.size, dtype=operator.dtype, device=operator.device)
        values = vectors.new_zeros(top)
        for i in range(top):
            vector = random_unit(operator, vectors[:i], generator)
            for _ in range(self.iterations):
                product = operator(vector[None])[0]
                values[i], before = (product * vector).sum(), length(product)
                orthogonalize(product, vectors[:i])
                if length(product) <= torch.finfo(operator.dtype).eps * before:
                    break  # the operator is zero on what is left, so any vector there will do
                vector = product / length(product)
            vectors[i] = vector
        return pr.Eigenpairs(values, vectors)
