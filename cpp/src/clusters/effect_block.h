// The absorbed effects' share of one cluster's block of the hat matrix, as an operator. It works on
// the nodes that the cluster meets, so its cost does not depend on the others.
#pragma once

#include <span>

#include "perpend/cluster_leverage.h"

namespace perpend::internal {

class EffectBlock {
 public:
  EffectBlock(const EffectLeverage& leverage, const EffectRows& effects);

  void load(std::span<const Index> rows);

  // result -= P_gg x, where P projects on the effects.
  void subtract_product(const Eigen::Ref<const Vector>& x, Eigen::Ref<Vector> result);

 private:
  void meet(Index node);
  void multiply_by_inverse();

  const EffectLeverage& leverage_;
  const EffectRows& effects_;
  Index num_eliminated_;
  EffectRows own_;
  Indices eliminated_;  // The nodes of the largest set that the rows have.
  Indices columns_;     // The columns of G that they reach, in ascending order.
  std::vector<bool> met_;
  Vector sums_;  // By node. Only the nodes that were met are read.
  Vector packed_;
  Vector product_;
};

}  // namespace perpend::internal
