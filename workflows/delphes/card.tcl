# One of Delphes' own pileup cards, cut down to what coffea-pu reads: particle flow with pileup tracks kept.
# simulate.py fills in the names between @ signs, and puts Delphes' cards beside this one.
source @STOCK_CARD@

set RandomSeed @SEED@

# The stock path up to the track labels. The rest builds jets and isolated objects, and takes most of the time.
set ExecutionPath {
  PileUpMerger
  ParticlePropagator
  @MODULES@
  ElectronFilter
  TrackPileUpSubtractor
  TreeWriter
}

module PileUpMerger PileUpMerger {
  set PileUpFile pool.pileup
  set MeanPileUp @PILEUP@
}

module TreeWriter TreeWriter {
  set Branch {}
  add Branch Delphes/stableParticles Particle GenParticle
  add Branch Delphes/partons Parton GenParticle
  add Branch PileUpMerger/vertices Vertex Vertex
  add Branch @TRACKS@/eflowTracks EFlowTrack Track
  add Branch @PHOTONS@/eflowPhotons EFlowPhoton Tower
  add Branch @HADRONS@/eflowNeutralHadrons EFlowNeutralHadron Tower
}
