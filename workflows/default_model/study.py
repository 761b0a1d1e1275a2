"""The tables of a model card, for a model and its rivals. Finished steps are skipped."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import coffea_pu as pu
from coffea_pu.jobs.folder import digest
from workflows.collisions import in_parallel, remembered
from workflows.default_model import boosted_w, paired, real, simulated
from workflows.default_model.samples import ALTERED, BOOSTED_W, CMS, CONDITIONS, INCLUSIVE_Z, Samples

W, Z = "Boosted W", "Inclusive Z"


@dataclass(frozen=True)
class Study:
    folder: Path
    samples: Samples

    def _events(self, split: str, process: str, count: int, condition: str = CMS) -> Iterator[pu.Events]:
        return self.samples.events(split, process, CONDITIONS[condition], count)

    def best_tuned(self, name: str) -> simulated.Settings:
        """For a condition, or for `W`."""

        def scan() -> simulated.Settings:
            if name == W:
                return boosted_w.best_tuned(self._events("validation", "boostedw", BOOSTED_W["validation"]))
            return simulated.best_tuned(self.samples, CONDITIONS[name])

        return remembered(self.folder / "tuned" / f"{name}.json", scan)

    def compare(self, name: str, models: Mapping[str, pu.GNN]) -> Any:
        """The first model is judged. The second is its rival everywhere, and any others on Delphes' CMS card."""
        (_, judged), (_, rival), *others = models.items()

        def on_the_test_events() -> Any:
            if name == W:
                events = self._events("test", "boostedw", BOOSTED_W["test"])
                return boosted_w.compare(events, self.best_tuned(W), judged)
            if name == Z:
                puppis = simulated.puppis_for_met(self.best_tuned(CMS))
                return paired.met_scores(self._events("test", "inclusivez", INCLUSIVE_Z), {**models, **puppis})
            roles = {simulated.JUDGED: judged}
            if name in ALTERED:
                return simulated.compare(self.samples, ALTERED[name], {}, roles)
            roles |= {simulated.RIVAL: rival} | dict(others if name == CMS else ())
            found = simulated.compare(self.samples, CONDITIONS[name], self.best_tuned(name), roles)
            events = self._events("test", "hbb", CONDITIONS[name].test[1], name)
            return found | {"jets found": paired.jets_found(events, judged, rival)}

        described = [name, *(f"{title} {model.stored.sha256}" for title, model in models.items())]
        return remembered(self.folder / "scores" / f"{digest(described)}.json", on_the_test_events)

    def tables(self, models: Mapping[str, pu.GNN], data: Path | None, workers: int) -> str:
        in_parallel(self.compare, [(name, models) for name in (Z, *CONDITIONS, W, *ALTERED)], workers)
        judged, rival, *others = models
        found = {name: self.compare(name, models) for name in CONDITIONS}
        parts = [
            *([] if data is None else real.report(data, models)),
            paired.met_table(f"{Z}: MET error, GeV (gain over {rival})", self.compare(Z, models), rival),
            simulated.gains(found, simulated.BEST, f"{judged}: resolution (gain over best-tuned PUPPI)"),
            simulated.gains(found, simulated.RIVAL, f"{judged}: resolution (gain over {rival})"),
            paired.jets_table(
                f"{judged} (difference from {rival})", {name: each["jets found"] for name, each in found.items()}
            ),
            *(
                simulated.gains({CMS: found[CMS]}, other, f"{judged}: resolution (gain over {other})")
                for other in others
            ),
            simulated.jets_found(found[CMS], judged),
            simulated.altered({name: self.compare(name, models) for name in ALTERED}),
            self.compare(W, models),
        ]
        return "\n".join(parts)
