#include "perpend/effect_graph.h"

#include <gtest/gtest.h>

#include <Eigen/QR>
#include <cmath>
#include <random>

namespace perpend {
namespace {

struct Design {
  std::vector<std::vector<std::int32_t>> codes;
  std::vector<Matrix> slopes;  // By set, with a column for each slope.
  Vector weights;

  [[nodiscard]] Index rows() const { return size_of(codes[0]); }
  [[nodiscard]] double weight(Index i) const { return weights.size() > 0 ? weights[i] : 1; }

  [[nodiscard]] Data data() const {
    Data data;
    data.num_rows = rows();
    if (weights.size() > 0) data.weights = column_of(weights, 0);
    for (Index s = 0; s < size_of(codes); ++s) {
      data.effect_sets.push_back({codes[s].data(), std::ranges::max(codes[s]) + 1, {}});
      for (Index k = 0; s < size_of(slopes) && k < slopes[s].cols(); ++k) {
        data.effect_sets[s].slopes.push_back(column_of(slopes[s], k));
      }
    }
    return data;
  }

  // Calls visit(row, node, entry) for each entry of D.
  template <class Visit>
  void for_each_entry(const EffectStructure& structure, const Visit& visit) const {
    for (Index s = 0; s < size_of(codes); ++s) {
      for (Index i = 0; i < rows(); ++i) {
        const Index node = structure.offsets[s] + (codes[s][i] * structure.widths[s]);
        visit(i, node, 1.0);
        for (Index k = 1; k < structure.widths[s]; ++k) {
          visit(i, node + k, slopes[s](i, k - 1) - structure.centres[node + k]);
        }
      }
    }
  }
};

// Projects `values`, and returns D a.
Vector fitted(const Design& design, EffectGraph& graph, const Vector& values, int threads = 1) {
  const EffectStructure& structure = *graph.structure();
  const double scale = graph.root_weight_scale();
  NodeTable sums = NodeTable::Zero(structure.num_nodes(), 4);
  design.for_each_entry(structure, [&](Index i, Index node, double entry) {
    sums.data()[4 * node] += design.weight(i) * scale * scale * entry * values.data()[i];
  });
  const auto projection = graph.solve(sums, Vector::Zero(4), 1e-13, {.threads = threads});
  EXPECT_LE(projection.errors[0], 1e-13 * projection.norms[0]);
  Vector result = Vector::Zero(design.rows());
  design.for_each_entry(structure, [&](Index i, Index node, double entry) {
    result.data()[i] += entry * projection.effects.data()[4 * node];
  });
  return result;
}

Design random_design(std::mt19937& random) {
  const auto below = [&](Index limit) { return static_cast<std::int32_t>(random() % limit); };
  const Index rows = 3 + below(60);
  const bool sloped = below(2) == 0;
  Design design;
  for (Index s = 1 + below(4); s > 0; --s) {
    const Index levels = 1 + below(14);
    auto& codes = design.codes.emplace_back(rows);
    const bool islands = below(2) == 0;
    for (Index i = 0; i < rows; ++i)
      codes[i] = islands ? (3 * below(4)) + static_cast<int>(i % 3) : below(levels);
    Matrix& slopes = design.slopes.emplace_back(rows, sloped ? below(3) : 0);
    for (double& value : slopes.reshaped()) value = 2000 + below(4);
  }
  if (below(2) == 0) {
    design.weights.resize(rows);
    for (double& weight : design.weights) weight = 1e100 * below(5);
    design.weights[0] = 1e100;
  }
  return design;
}

// Gives each level of the first set two twins.
Design tripled(Design design) {
  const Index rows = design.rows();
  const std::int32_t levels = std::ranges::max(design.codes[0]) + 1;
  for (Index s = 0; s < size_of(design.codes); ++s) {
    auto& codes = design.codes[s];
    for (Index i = 0; i < 2 * rows; ++i) codes.push_back(codes[i] + (s == 0 ? levels : 0));
    design.slopes[s] = design.slopes[s].replicate(3, 1).eval();
  }
  design.weights = design.weights.replicate(3, 1).eval();
  return design;
}

TEST(EffectGraph, EqualsTheFitWithDummies) {
  for (int seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Design design = seed < 400 ? random_design(random) : tripled(random_design(random));
    EffectGraph graph(design.data(), nullptr);
    Vector values(design.rows());
    for (double& value : values) value = std::normal_distribution()(random);
    const Vector found = fitted(design, graph, values);

    const EffectStructure& structure = *graph.structure();
    Vector roots(design.rows());
    for (Index i = 0; i < roots.size(); ++i)
      roots[i] = std::sqrt(design.weight(i) / design.weight(0));
    Matrix dummies = Matrix::Zero(design.rows(), structure.num_nodes());
    design.for_each_entry(
        structure, [&](Index i, Index node, double entry) { dummies(i, node) = roots[i] * entry; });
    Eigen::ColPivHouseholderQR<Matrix> factor;
    factor.setThreshold(1e-9);
    Index rank = 0;
    for (Index s = 0; s < size_of(design.codes); ++s) {
      rank += (structure.levels[s] * structure.widths[s]) - structure.redundant[s];
      EXPECT_EQ(rank, factor.compute(dummies.leftCols(structure.offsets[s + 1])).rank());
    }
    EXPECT_EQ(structure.rank, rank);
    EXPECT_TRUE(structure.rank_is_exact);
    const Matrix basis = Matrix(factor.householderQ()).leftCols(factor.rank());
    const Vector expected = basis * (basis.transpose() * roots.cwiseProduct(values));
    EXPECT_LT((roots.cwiseProduct(found) - expected).norm(), 1e-9);
    EXPECT_LE((dummies * structure.null_vectors).norm(), 1e-9 * structure.null_vectors.norm());
    EXPECT_EQ(structure.null_vectors.norm() > 0, rank < structure.num_nodes());
  }
}

// Values that the effects explain must come back as they are.
void expect_reproduced(const Design& design, Index nullity) {
  Vector values = Vector::Zero(design.rows());
  for (const auto& codes : design.codes) {
    for (Index i = 0; i < design.rows(); ++i) values.data()[i] += (codes[i] % 7) + (codes[i] >> 12);
  }
  EffectGraph graph(design.data(), nullptr, {.threads = 1});
  Vector found = fitted(design, graph, values);
  EffectGraph threaded(design.data(), nullptr, {.threads = 3});
  EXPECT_TRUE(found == fitted(design, threaded, values, 3));
  found += fitted(design, graph, values - found);
  EXPECT_LT((found - values).cwiseAbs().maxCoeff(), 1e-10);
  EXPECT_EQ(graph.structure()->rank, graph.structure()->num_nodes() - nullity);
  EXPECT_TRUE(graph.structure()->rank_is_exact);
}

Design chain(std::int32_t rows) {
  Design design{{{}, {}}, {}, {}};
  for (std::int32_t i = 0; i < rows; ++i) {
    design.codes[0].push_back(i / 2);
    design.codes[1].push_back((i + 1) / 2);
  }
  return design;
}

TEST(EffectGraph, SolvesALongChain) { expect_reproduced(chain(1'000'000), 1); }

TEST(EffectGraph, SolvesTwoClumpsJoinedByOneRow) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  Design design{{{0}, {999}}, {}, {}};
  for (std::int32_t i = 0; i < 100'000; ++i) {
    design.codes[0].push_back(i % 10'000);
    design.codes[1].push_back(static_cast<std::int32_t>((2 * (random() % 500)) + (i % 2)));
  }
  expect_reproduced(design, 1);
  design.weights.resize(design.rows());
  for (double& weight : design.weights) weight = std::exp2(random() % 40);
  expect_reproduced(design, 1);
}

TEST(EffectGraph, FindsTheTrendOfAgePeriodAndCohort) {
  Design design{{{}, {}, {}}, {}, {}};
  for (std::int32_t i = 0; i < 40 * 30; ++i) {
    design.codes[0].push_back(i % 40);
    design.codes[1].push_back(i / 40);
    design.codes[2].push_back(39 + (i / 40) - (i % 40));
  }
  expect_reproduced(design, 3);
}

TEST(EffectGraph, SolvesARingWithYears) {
  Design design{{{}, {}, {}}, {}, {}};
  for (std::int32_t i = 0; i < 100'000; ++i) {
    design.codes[0].push_back(i / 10);
    design.codes[1].push_back(i % 1001);
    design.codes[2].push_back(i % 10);
  }
  expect_reproduced(design, 2);
}

TEST(EffectGraph, BoundsTheRankOfATrendAmongManyLevels) {
  constexpr std::int32_t kPeriods = 6000;
  Design design{{{}, {}, {}}, {}, {}};
  for (std::int32_t i = 0; i < 8 * kPeriods; ++i) {
    design.codes[0].push_back(i % 8);
    design.codes[1].push_back(i / 8);
    design.codes[2].push_back(7 + (i / 8) - (i % 8));
  }
  Vector values(design.rows());
  for (Index i = 0; i < design.rows(); ++i) values[i] = design.codes[1][i] % 5;
  EffectGraph graph(design.data(), nullptr);
  EXPECT_LT((fitted(design, graph, values) - values).cwiseAbs().maxCoeff(), 1e-9);
  EXPECT_FALSE(graph.structure()->rank_is_exact);
  EXPECT_GE(graph.structure()->rank, graph.structure()->num_nodes() - 3);
}

TEST(EffectGraph, GivesNoRankToASlopeThatDoesNotVaryInAnyUnits) {
  for (const double unit : {1e-100, 1.0, 1e100}) {
    Design design{{{0, 0, 1, 1, 2, 2}}, {Matrix(6, 1)}, {}};
    design.slopes[0] << 0.3, 0.1 + 0.2, 1, 1 + 0x1p-40, 0, 0;
    design.slopes[0] *= unit;
    EXPECT_EQ(EffectGraph(design.data(), nullptr).structure()->rank, 4);
  }
}

TEST(EffectGraph, ReadsOnlyTheSelectedRows) {
  const Design design = chain(10);
  const Indices selection = {9, 0, 1, 1};
  Data data = design.data();
  data.selection = selection.data();
  data.num_rows = size_of(selection);
  const EffectGraph graph(data, nullptr);
  EXPECT_EQ(graph.structure()->rank, 3);
  EXPECT_EQ(graph.structure()->component,
            (std::vector<std::int32_t>{0, -1, -1, -1, 1, 0, 0, -1, -1, -1, 1}));
}

TEST(EffectGraph, FindsSingletonsRepeatedlyButNotRepeatedRows) {
  const Design design = chain(10);
  const Indices all = EffectGraph(design.data(), nullptr).structure()->singletons;
  EXPECT_EQ(all[0] + all[1], 10);
  Vector repeats = Vector::Ones(10);
  repeats[2] = repeats[6] = 2;
  const Column column = column_of(repeats, 0);
  const EffectGraph graph(design.data(), &column);
  EXPECT_EQ(graph.structure()->singletons, (Indices{2, 3}));
  EXPECT_EQ(graph.structure()->is_singleton,
            (std::vector<std::uint8_t>{1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1}));
}

TEST(EffectGraph, RefusesBadCodesAndWeights) {
  Design design = chain(10);
  design.codes[1][3] = -1;
  EXPECT_THROW(EffectGraph(design.data(), nullptr), std::invalid_argument);
  design = chain(10);
  design.weights = Vector::Ones(10);
  design.weights[4] = -1;
  EXPECT_THROW(EffectGraph(design.data(), nullptr), BadValue);
}

}  // namespace
}  // namespace perpend
