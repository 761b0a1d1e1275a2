"""Every setting of a training. The model file stores it."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    objectives: tuple[str, ...]
    batch_events: int = 4
    learning_rate: float = 0.01
    muon_rate: float = 0.0
    """If not 0, the hidden layers' matrices are trained by Muon at this rate, and only the rest by Adam."""
    warm_up: float = 0.03
    """The share of the steps over which the rates rise. They then fall linearly to 0."""

    masked_share: float = 0.1
    """masking: of the labelled tracks."""
    decayed_share: float = 0.15
    """decays: of the labelled hadrons."""
    loosened_share: float = 0.05
    """decays: of the other labelled hadrons, in events that have loose tracks."""
    masked_jet_pt: tuple[float, float] = (0.0015, 0.06)
    masked_jet_mass: tuple[float, float] = (0.008, 0.17)
    """decays: as `jet_pt` and `jet_mass`."""
    thinning: tuple[float, float] = (0.2, 0.8)
    """mixing: the range of the share of its particles that a pool event with many vertices keeps."""
    mixed_jet_pt: tuple[float, float] = (0.03, 0.08)
    mixed_jet_mass: tuple[float, float] = (0.01, 0.18)
    """mixing: as `jet_pt` and `jet_mass`, against the starting model's jets in an event with few vertices."""
    balance: float = 0.02
    """balance: its weight beside the cross-entropy."""

    flow_widths: tuple[float, ...] = (0.1, 0.3)
    """flow: of the Gaussians that blur the pT in η and φ."""
    flow_variance: tuple[float, float, float] = (0.5, 1.0, 0.01)
    """flow: a + b P + c P², for a predicted pT of P GeV."""
    huber: float = 6.0
    flow: float = 1.0
    first_round: float = 0.4
    """flow, decays, mixing: the weight of the same terms on the first round alone."""
    met: float = 0.3
    jet_pt: tuple[float, float] = (0.05, 0.08)
    jet_mass: tuple[float, float] = (0.05, 0.18)
    """flow: the weight of each jet term, and the relative error at which it starts to level off."""
    lost_jets: tuple[float, float, float] = (0.05, 0.95, 0.7)
    """flow: the weights, for central and forward jets, of the term for a true jet with a response below the third."""
    sparsity: float = 0.6
    """flow: the cost of giving every particle a weight above zero."""

    least_recoil: float = 4.0
    """z_recoil, true_recoil: in GeV. A softer one has no direction to speak of, and its event is left out."""
    response_hold: float = 0.0
    """z_recoil, true_recoil: how firmly the response of hard recoils is held at 1."""
    forward_response: tuple[float, float] = (0.15, 20.0)
    """true_recoil: the weight of the forward particles' response, and the pT in GeV below which it counts for less."""

    @classmethod
    def of(cls, objectives: tuple[str, ...], fine_tuning: bool) -> Recipe:
        """The settings with which `train` uses these objectives."""
        scale = 0.1 if fine_tuning else 1.0
        if objectives[0] in ("masking", "origin"):  # as in the paper
            return cls(objectives, learning_rate=0.01 * scale)
        balance = 0.005 if "mixing" in objectives else cls.balance  # mixing already teaches the forward region
        return cls(objectives, batch_events=8, balance=balance, learning_rate=0.005 * scale, muon_rate=0.02 * scale)

    @classmethod
    def for_met(cls, objective: str) -> Recipe:
        return cls((objective,), batch_events=32, learning_rate=0.003, response_hold=3.0)

    def at_rate(self, learning_rate: float | None) -> Recipe:
        """With this learning rate, if there is one, and Muon's in proportion."""
        if learning_rate is None:
            return self
        return replace(self, learning_rate=learning_rate, muon_rate=self.muon_rate * learning_rate / self.learning_rate)

    @staticmethod
    def met_epochs(events: int) -> int:
        return min(max(20_000 // events, 1), 10)

    @staticmethod
    def epochs(events: int, fine_tuning: bool) -> int:
        """The default number of passes."""
        return min(max(48_000 // events, 1), 5) if fine_tuning else min(max(8000 // events, 8), 40)
