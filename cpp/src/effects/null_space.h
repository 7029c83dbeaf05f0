// The known null vectors of the Schur complement S.
//
// Rounding leaves a residual with a part that S cannot produce, on which conjugate gradients would
// diverge. That part is removed in the metric of the levels' weights, where rounding is even.
#pragma once

#include <vector>

#include "effects/components.h"
#include "effects/levels.h"
#include "random.h"

namespace perpend::internal {

class NullSpace {
 public:
  NullSpace(const Cells& cells, const std::vector<LevelBlocks>& blocks,
            const std::vector<SetPair>& pairs);

  // Makes each column, which has a row for each remaining node, orthogonal to the null vectors.
  void remove_from(NodeTable& sums) const;

 private:
  // Null vectors with disjoint supports, which are therefore orthogonal.
  struct Family {
    struct Entry {
      std::int32_t node;
      std::int32_t vector;
      double value;
      double share;  // weight * value, over the vector's squared norm.
    };

    std::vector<Entry> entries;
    std::vector<double> inverse_norms;
  };

  void add_entries(const Cells& cells, const std::vector<LevelBlocks>& blocks, const SetPair& pair,
                   Index first_vector, Family& family);
  void add(Family family, Index num_vectors);
  static double sweep(const Family& family, NodeTable& sums, Index column, const double* scales);

  std::vector<double> weights_;  // By remaining node. A slope has 0.
  std::vector<double> inverse_roots_;
  std::vector<Family> families_;
};

// Two random combinations of the null vectors of D that the pairs, the dependent slopes and the
// empty levels give. The result has no columns if there are none.
Matrix random_null_vectors(const Cells& cells, const std::vector<LevelBlocks>& blocks,
                           const std::vector<SetPair>& pairs, const Indices& offsets);

}  // namespace perpend::internal
