
# Added to the CMS card: a detector far outside the default model's pretraining. As in a hardware trigger, tracks start
# at 2 GeV; and both calorimeters are noisy, with no cut on a tower's significance.
foreach particle {ChargedHadron Electron Muon} {
  set ${particle}TrackingEfficiency::EfficiencyFormula {(abs(eta) <= 2.4) * (pt > 2) * 0.9}
}
set ECal::ResolutionFormula {sqrt(energy^2*0.01^2 + energy*0.1^2 + (2.5*cosh(eta))^2)}
set HCal::ResolutionFormula {sqrt(energy^2*0.05^2 + energy*0.5^2 + (2*cosh(eta))^2)}
set ECal::EnergySignificanceMin 0
set HCal::EnergySignificanceMin 0
