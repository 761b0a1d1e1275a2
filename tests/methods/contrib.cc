// FastJet contrib's SoftKiller and event-wide constituent subtraction, as references.
#include <cmath>
#include <vector>

#include "fastjet/contrib/ConstituentSubtractor.hh"
#include "fastjet/contrib/SoftKiller.hh"
#include "fastjet/tools/GridMedianBackgroundEstimator.hh"

// `rows` holds pT, rapidity and phi of each particle. Fills `left` with the pT that constituent subtraction leaves,
// and returns SoftKiller's threshold.
extern "C" double reference(int count, const double* rows, double edge, double* left) {
  std::vector<fastjet::PseudoJet> particles, kept;
  for (int i = 0; i < count; ++i) {
    particles.push_back(fastjet::PtYPhiM(rows[3 * i], rows[3 * i + 1], rows[3 * i + 2]));
    particles.back().set_user_index(i);
  }
  fastjet::GridMedianBackgroundEstimator density(edge, 0.6);
  density.set_particles(particles);
  fastjet::contrib::ConstituentSubtractor subtractor;
  subtractor.set_distance_type(fastjet::contrib::ConstituentSubtractor::deltaR);
  subtractor.set_max_distance(0.3);
  subtractor.set_alpha(2);  // contrib orders by pT^alpha times the square of the distance
  subtractor.set_ghost_area(0.01);
  subtractor.set_max_eta(edge);
  subtractor.set_background_estimator(&density);
  subtractor.initialize();
  for (const auto& particle : subtractor.subtract_event(particles)) left[particle.user_index()] = particle.pt();

  double threshold;
  fastjet::contrib::SoftKiller(edge, 0.7).apply(particles, kept, threshold);
  return threshold;
}
