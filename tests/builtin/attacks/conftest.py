import pytest


@pytest.fixture
def short_autoattack(monkeypatch):
    """Run all four of the ensemble's attacks, for a few iterations each."""
    ensemble = pytest.importorskip("pyautoattack").AutoAttack
    construct = ensemble.__init__

    def shortened(self, *args, **kwargs):
        construct(self, *args, **kwargs)
        self.apgd.n_iter = self.apgd_targeted.n_iter = 10
        self.fab.n_iter, self.square.n_queries = 2, 5

    monkeypatch.setattr(ensemble, "__init__", shortened)
