// Fits with absorbed effects, against the fit with dummies and against planted solutions.
#include "perpend/effects.h"

#include <cmath>
#include <numeric>

#include "fixtures.h"
#include "perpend/evaluate.h"
#include "perpend/factor.h"
#include "perpend/groups.h"

namespace perpend::testing {
namespace {

using Codes = std::vector<std::int32_t>;

constexpr double kFourteenDigits = 64 * kRoundoff;
constexpr double kElevenDigits = 1e-11;

Codes random_codes(Index rows, int levels, unsigned seed) {
  std::mt19937 engine(seed);
  Codes codes(rows);
  for (auto& code : codes) code = static_cast<std::int32_t>(engine() % levels);
  return codes;
}

struct Panel {
  Matrix design;
  Matrix responses;
  std::vector<Codes> codes;
  Vector slope;  // Of the last set, if it is not empty.
  Vector weights;
  Index spare_levels = 0;  // Empty ones, after the last of each set.

  [[nodiscard]] Data weighted(Data data) const {
    if (weights.size() > 0) data.weights = column_of(weights, 0);
    return data;
  }

  [[nodiscard]] Data data() const {
    Data data = weighted(view(design, responses));
    for (const Codes& set : codes) {
      data.effect_sets.push_back({set.data(), std::ranges::max(set) + 1 + spare_levels});
    }
    if (slope.size() > 0) data.effect_sets.back().slopes.push_back(column_of(slope, 0));
    return data;
  }

  // A column for each node, with the slopes about `centres`.
  [[nodiscard]] Matrix dummies(const EffectStructure& structure, const Vector& centres) const {
    Matrix dummies = Matrix::Zero(design.rows(), structure.num_nodes());
    for (Index set = 0; set < size_of(codes); ++set) {
      for (Index i = 0; i < design.rows(); ++i) {
        const Index node = structure.offsets[set] + (codes[set][i] * structure.widths[set]);
        dummies(i, node) = 1;
        if (structure.widths[set] > 1) dummies(i, node + 1) = slope[i] - centres[node + 1];
      }
    }
    return dummies;
  }

  [[nodiscard]] Matrix with_dummies(const Solution& absorbed) const {
    const EffectStructure& structure = *absorbed.model.effects->structure;
    Matrix both(design.rows(), structure.num_nodes() + design.cols());
    both << dummies(structure, Vector::Zero(structure.num_nodes())), design;
    return both;
  }
};

Panel random_panel(Index rows, Index columns, const std::vector<int>& levels, unsigned seed = 0) {
  Panel panel{integers(rows, columns, 50, seed) / 7, integers(rows, 1, 99, seed + 1) / 3};
  for (const int count : levels) panel.codes.push_back(random_codes(rows, count, ++seed));
  return panel;
}

// Each worker has four rows, in two firms that are neighbours on a ring. Rows come in pairs with
// the same labels, in which the within parts are opposite.
struct PlantedPanel {
  Panel panel;
  Matrix within;  // The predictors, and then the response.

  PlantedPanel(Index workers, Index firms, Index columns, double strength)
      : within(4 * workers, columns + 1) {
    const Index rows = within.rows();
    const Matrix half = integers(rows / 2, columns + 1, 1000);
    const Matrix by_worker = strength * integers(workers, columns + 1, 1000, 1);
    const Matrix by_firm = strength * integers(firms, columns + 1, 1000, 2);
    panel.codes.assign(2, Codes(rows));
    Matrix all(rows, columns + 1);
    for (Index i = 0; i < rows; ++i) {
      const Index firm = ((i / 4) + (i / 2 % 2)) % firms;
      panel.codes[0][i] = static_cast<std::int32_t>(i / 4);
      panel.codes[1][i] = static_cast<std::int32_t>(firm);
      within.row(i) = half.row(i / 2) * (i % 2 == 0 ? 1 : -1);
      within(i, columns) += within.row(i).head(columns).sum();
      all.row(i) = within.row(i) + by_worker.row(i / 4) + by_firm.row(firm);
    }
    panel.design = all.leftCols(columns);
    panel.responses = all.rightCols(1);
  }

  [[nodiscard]] Data truth() const {
    return view(within.leftCols(within.cols() - 1), within.rightCols(1));
  }
};

double relative_error(const Matrix& values, const Matrix& truth) {
  if (truth.size() == 0) return 0;
  return ((values - truth).array() / truth.array()).abs().maxCoeff<Eigen::PropagateNaN>();
}

double distance(const Matrix& values, const Matrix& truth) {
  return (values - truth).cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
}

Matrix per_row(const ScaledModel& model, const Data& data, double* RowResults::* what,
               Index columns = 1) {
  Matrix values(data.num_rows, columns);
  RowResults results;
  results.*what = values.data();
  evaluate(model, data, results);
  return values;
}

AbsorbedNorms norms_of(const Solution& solution) {
  if (!solution.absorbed) throw std::logic_error("the solution has no absorbed effects");
  return *solution.absorbed;
}

void expect_same_slopes(const Solution& absorbed, const Solution& truth) {
  const Index p = absorbed.coef.rows();
  EXPECT_TRUE(absorbed.accurate);
  EXPECT_LE(relative_error(absorbed.coef, truth.coef.bottomRows(p)), kFourteenDigits);
  EXPECT_LE(relative_error(absorbed.residual_norm, truth.residual_norm), kFourteenDigits);
  EXPECT_LE(relative_error(absorbed.inference.unit_errors, truth.inference.unit_errors.tail(p)),
            kElevenDigits);
}

void expect_fit_with_dummies(const Panel& panel, Method method = Method::cholesky) {
  const Data data = panel.data();
  const Solution absorbed = solve(data, {.method = method});
  const Matrix design = panel.with_dummies(absorbed);
  const Data dense = panel.weighted(view(design, panel.responses));
  const Solution truth = solve(dense, {.minimum_norm = false});
  expect_same_slopes(absorbed, truth);
  EXPECT_EQ(absorbed.rank() + absorbed.model.effects->structure->rank, truth.rank());
  EXPECT_EQ(absorbed.fingerprint, fingerprint(data));

  const ScaledModel model = with_effect_leverage(absorbed.model, data);
  const Vector counted =
      panel.weights.size() > 0 ? Vector(panel.weights.cwiseSign()) : Vector::Ones(data.num_rows);
  for (const auto what : {&RowResults::residuals, &RowResults::fitted, &RowResults::leverage}) {
    const double size = what == &RowResults::leverage ? 1 : largest(panel.responses);
    EXPECT_LE(distance(counted.asDiagonal() * per_row(model, data, what),
                       counted.asDiagonal() * per_row(truth.model, dense, what)),
              kElevenDigits * size);
  }
}

// Runs each pass on chunks of `height` rows, and merges the results.
RowSource in_chunks(const Data& data, const Indices& positions, Index height) {
  return {data.shape, [&, height](const Pass& any, const ScaledModel& model) {
            const auto run = [&](const auto& pass) -> PassResult {
              Data chunk = data;
              const auto part = [&](Index first) {
                chunk.selection = positions.data() + first;
                chunk.num_rows = std::min(height, data.num_rows - first);
                return run_pass(pass, model, chunk);
              };
              auto result = part(0);
              for (Index first = height; first < data.num_rows; first += height) {
                merge(pass, result, part(first));
              }
              return result;
            };
            return std::visit(run, any);
          }};
}

Indices all_rows(const Data& data) {
  Indices positions(data.num_rows);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

PERPEND_ON_EVERY_INSTRUCTION_SET(Effects);

TEST_P(Effects, EqualTheFitWithDummies) {
  for (const Index columns : {0, 1, 3, 9}) {
    for (const auto& levels : std::vector<std::vector<int>>{{30}, {90, 12}, {7, 40, 5}}) {
      SCOPED_TRACE(::testing::Message() << columns << " columns, " << levels.size() << " sets");
      Panel panel = random_panel(301, columns, levels, columns);
      expect_fit_with_dummies(panel);
      panel.weights = integers(301, 1, 9).cwiseAbs() / 3;
      expect_fit_with_dummies(panel, Method::qr);
      panel.slope = integers(301, 1, 500).array() + 2000;
      panel.spare_levels = 3;
      expect_fit_with_dummies(panel, Method::svd);
    }
  }
}

TEST_P(Effects, KeepTheDigitsOfIllConditionedSlopes) {
  Panel panel = random_panel(600, 4, {50, 8});
  const Eigen::ArrayXd year = integers(600, 1, 10).array() + 2010;
  panel.design.col(0) = year;
  panel.design.col(1) = year.square();
  panel.design.col(2) = year.cube();
  panel.design.col(3).array() += 1e9;
  expect_fit_with_dummies(panel);
}

TEST_P(Effects, RecoverAPlantedSolution) {
  for (const double strength : {1.0, 1e3, 1e9}) {
    const PlantedPanel planted(3001, 500, 2, strength);
    const Solution absorbed = solve(planted.panel.data());
    const Solution truth = solve(planted.truth());
    expect_same_slopes(absorbed, truth);
    EXPECT_LE(distance(per_row(absorbed.model, planted.panel.data(), &RowResults::within, 2),
                       planted.within.leftCols(2)),
              1000 * kElevenDigits);
    EXPECT_NEAR(norms_of(absorbed).within_norm[0] / planted.within.col(2).norm(), 1,
                kFourteenDigits);
    const Eigen::ArrayXd response = planted.panel.responses;
    EXPECT_NEAR(norms_of(absorbed).total_norm[0] / (response - response.mean()).matrix().norm(), 1,
                kFourteenDigits);
  }
}

TEST(AbsorbedEffects, KeepTheResidualsOfVeryLightRows) {
  PlantedPanel planted(2000, 2000, 2, 100);
  Panel& panel = planted.panel;
  const Eigen::ArrayXd exponents = integers(4000, 1, 25);
  panel.weights = exponents.exp().transpose().replicate(2, 1).reshaped();
  const Data truth = panel.weighted(planted.truth());
  const Matrix residuals = per_row(solve(panel.data()).model, panel.data(), &RowResults::residuals);
  EXPECT_LE(distance(residuals, per_row(solve(truth).model, truth, &RowResults::residuals)),
            kElevenDigits * largest(panel.responses));
}

TEST(AbsorbedEffects, DoNotDependOnUnits) {
  Panel panel = random_panel(400, 2, {40, 6});
  panel.weights = integers(400, 1, 9).cwiseAbs();
  const Solution plain = solve(panel.data());
  for (const double unit : {0x1p-900, 0x1p900}) {
    Panel scaled = panel;
    scaled.design *= unit;
    scaled.responses *= unit;
    scaled.weights /= std::sqrt(unit);
    EXPECT_LE(relative_error(solve(scaled.data()).coef, plain.coef), kFourteenDigits);
  }
}

TEST(AbsorbedEffects, RescaleForAValueThatTheSampleMisses) {
  Panel panel = random_panel(2000, 2, {40, 6});
  panel.design.col(1) *= 1e-100;
  panel.design(1001, 1) = 1e100;
  expect_fit_with_dummies(panel);
}

TEST(AbsorbedEffects, IgnoreRowsOfWeightZeroHoweverLarge) {
  Panel panel = random_panel(200, 2, {20, 6});
  panel.design *= 1e-9;
  panel.slope = integers(200, 1);
  panel.weights = Vector::Ones(200);
  panel.weights[7] = 0;
  const Solution before = solve(panel.data());
  panel.design(7, 0) = panel.responses(7) = panel.slope[7] = 1e308;
  EXPECT_LE(relative_error(solve(panel.data()).coef, before.coef), kFourteenDigits);
}

TEST(AbsorbedEffects, AliasWhatTheyExplain) {
  for (const double unit : {1e-30, 1.0, 1e30}) {
    Panel panel = random_panel(900, 5, {150, 30});
    const Matrix by_level = integers(150, 2) / 7;
    for (Index i = 0; i < 900; ++i) {
      panel.design(i, 1) = unit * (by_level(panel.codes[0][i], 0) + by_level(panel.codes[1][i], 1));
      panel.design(i, 3) = (2 * panel.design(i, 0)) + by_level(panel.codes[1][i], 0);
    }
    panel.design.col(4).setConstant(unit);
    for (const bool weighted : {false, true}) {
      if (weighted) panel.weights = integers(900, 1, 9).array().exp();
      const Solution solution = solve(panel.data(), {.minimum_norm = false});
      EXPECT_EQ(solution.model.order, (Indices{0, 2, 5, 1, 3, 4}));
      EXPECT_TRUE(solution.accurate && !solution.extreme_weights);
      EXPECT_NEAR(null_space(solution)(0, 1), -2, kFourteenDigits);

      const Solution shortest = solve(panel.data());
      EXPECT_NEAR(shortest.coef(3) / solution.coef(0), 0.4, kFourteenDigits);
      EXPECT_EQ(shortest.coef(1), 0);
    }
  }
}

TEST(AbsorbedEffects, FitMorePredictorsThanRows) {
  const Panel panel = random_panel(12, 20, {3, 2});
  const Solution solution = solve(panel.data());
  EXPECT_EQ(solution.rank() + solution.model.effects->structure->rank, 12);
  EXPECT_LE(solution.residual_norm[0], solution.inference.rounding_norm[0]);
}

TEST(AbsorbedEffects, RecogniseAPerfectFit) {
  PlantedPanel planted(500, 100, 2, 100);
  Panel& panel = planted.panel;
  panel.responses += (planted.within.leftCols(2) * Eigen::Vector2d(3, -5)) - planted.within.col(2);
  const Solution solution = solve(panel.data());
  EXPECT_LE(relative_error(solution.coef, Eigen::Vector2d(3, -5)), kFourteenDigits);
  EXPECT_LE(solution.residual_norm[0], solution.inference.rounding_norm[0]);
}

TEST(AbsorbedEffects, GiveTheSameBitsOnAnyNumberOfThreads) {
  Panel shuffled = random_panel(150'000, 2, {9000, 300, 7});
  Panel sorted = shuffled;
  std::ranges::sort(sorted.codes[0]);
  for (const Panel* panel : {&shuffled, &sorted}) {
    const Solution one = solve(panel->data(), {}, {1});
    for (const int threads : {2, 5}) {
      const Solution many = solve(panel->data(), {}, {threads});
      EXPECT_EQ(many.model.coef.low, one.model.coef.low);
      EXPECT_EQ(many.triangle, one.triangle);
      EXPECT_TRUE(many.model.effects->high == one.model.effects->high);
    }
  }
}

TEST(AbsorbedEffects, SumByLevelWhereverTheStripesEnd) {
  constexpr Index kRows = 150'001;
  for (const Index spare_levels : {0, 1'000'000}) {
    Panel panel = random_panel(kRows, 1, {20'000, 3000, 7});
    panel.design = integers(kRows, 1);
    panel.responses = integers(kRows, 1, 9, 1);
    panel.spare_levels = spare_levels;
    std::ranges::sort(panel.codes[0]);
    std::ranges::sort(panel.codes[1], std::greater{});
    const Data data = panel.data();
    const auto structure = EffectGraph(data, nullptr).structure();
    ScaledModel model = unscaled_model(2);
    model.effects = std::make_shared<EffectValues>(EffectValues{structure, Vector::Zero(2)});
    NodeTable truth = NodeTable::Zero(structure->num_nodes(), kNodeTableMultiple);
    for (Index set = 0; set < 3; ++set) {
      for (Index i = 0; i < kRows; ++i) {
        truth(structure->offsets[set] + panel.codes[set][i], 0) += panel.design(i);
        truth(structure->offsets[set] + panel.codes[set][i], 1) += panel.responses(i);
      }
    }
    const LevelSums sums = run_pass(LevelSumsPass{.compensated = true}, model, data);
    EXPECT_LE(sums.high.rows(), 23'007);
    EXPECT_TRUE(table_of(sums, structure->num_nodes()) == truth);
  }
}

TEST(AbsorbedEffects, GiveTheSameFitInChunks) {
  const PlantedPanel planted(3001, 500, 2, 1e6);
  const Data data = planted.panel.data();
  const Indices positions = all_rows(data);
  // The last height gives one chunk with every node, and one with a few.
  for (const Index height : {333, 5000, 12'000}) {
    EffectGraph graph(data, nullptr);
    expect_same_slopes(solve(in_chunks(data, positions, height), graph), solve(planted.truth()));
  }
}

TEST(AbsorbedEffects, NeedOneRoundOnOrdinaryData) {
  const Panel panel = random_panel(5000, 3, {500, 40, 7});
  const Data data = panel.data();
  int num_sums = 0;
  int num_passes = 0;
  const RowSource source{data.shape, [&](const Pass& pass, const ScaledModel& model) {
                           num_sums += std::holds_alternative<LevelSumsPass>(pass) ? 1 : 0;
                           num_passes += std::holds_alternative<SamplePass>(pass) ? 0 : 1;
                           return run_pass(pass, model, data);
                         }};
  EffectGraph graph(data, nullptr);
  solve(source, graph);
  EXPECT_EQ(num_sums, 2);
  EXPECT_EQ(num_passes, 3);
}

TEST(AbsorbedEffects, RefuseAProjectionThatCannotBeConfirmed) {
  Panel panel = random_panel(500, 2, {50, 8});
  const Data data = panel.data();
  // With sums four times too large, every correction overshoots and the errors grow.
  EffectGraph graph(data, nullptr);
  const RowSource source{data.shape, [&](const Pass& pass, const ScaledModel& model) {
                           PassResult result = run_pass(pass, model, data);
                           if (auto* const sums = std::get_if<LevelSums>(&result)) sums->high *= 4;
                           return result;
                         }};
  EXPECT_THROW(solve(source, graph), NotConverged);
}

TEST(AbsorbedEffects, NoticeDataThatChangeBetweenPasses) {
  Panel panel = random_panel(500, 2, {50, 8});
  const Data data = panel.data();
  const RowSource source{data.shape, [&](const Pass& pass, const ScaledModel& model) {
                           if (std::holds_alternative<GradientPass>(pass)) panel.codes[1][0] ^= 1;
                           return run_pass(pass, model, data);
                         }};
  EffectGraph graph(data, nullptr);
  EXPECT_THROW(solve(source, graph), DataChanged);
}

TEST(AbsorbedEffects, AddUpToTheFitOfEachResponse) {
  Panel panel = random_panel(300, 2, {30, 6});
  panel.responses = integers(300, 4, 99).array() + 1000;
  panel.slope = integers(300, 1).array() + 2000;
  const Solution all = solve(panel.data());
  const Matrix responses = panel.responses;
  const Matrix fitted = per_row(all.model, panel.data(), &RowResults::fitted, 4);
  const EffectStructure& structure = *all.model.effects->structure;
  const Matrix dummies = panel.dummies(structure, structure.centres);
  for (Index k = 0; k < 4; ++k) {
    panel.responses = responses.col(k);
    const Solution one = select_response(all, k);
    expect_same_slopes(one, solve(panel.data()));
    EXPECT_EQ(norms_of(one).total_norm[0], norms_of(all).total_norm[k]);
    EXPECT_LE(
        distance((dummies * effects_of(one.model)) + (panel.design * one.coef), fitted.col(k)),
        kElevenDigits);
  }
  const Vector weights = Eigen::Vector2d(2, -3);
  const Matrix within = per_row(all.model, panel.data(), &RowResults::within, 2);
  EXPECT_LE(distance(dummies * effects_of(all.model, weights), (panel.design - within) * weights),
            kElevenDigits);
}

TEST(AbsorbedEffects, PredictRowsThatHaveNoResponse) {
  Panel panel = random_panel(101, 2, {60, 4});
  const ScaledModel model = solve(panel.data()).model;
  const Matrix fitted = per_row(model, panel.data(), &RowResults::fitted);
  panel.responses.resize(101, 0);
  const Data rows = panel.data();
  EXPECT_EQ(per_row(model, rows, &RowResults::fitted), fitted);

  panel.codes[0][3] = -1;
  panel.codes[1][100] = 4;
  const Matrix predicted = per_row(model, rows, &RowResults::fitted);
  EXPECT_TRUE(std::isnan(predicted(3)) && std::isnan(predicted(100)));
  EXPECT_EQ(predicted.middleRows(4, 96), fitted.middleRows(4, 96));
}

TEST(AbsorbedEffects, LeaveSingletonsOutOfScores) {
  Panel panel = random_panel(200, 2, {20, 4});
  panel.codes[0][5] = 20;
  const Codes clusters(200, 0);
  Data data = panel.data();
  data.clusters = clusters.data();
  const Solution solution = solve(data);
  EXPECT_EQ(per_row(solution.model, data, &RowResults::residuals)(5), 0);
  EXPECT_EQ(run_pass(ClusterPass{1}, solution.model, data).sizes[0], 199);

  const ScoresPass hc3{.power = 1, .unit_gap = 1e-10};
  const ScoreSums scores = run_pass(hc3, with_effect_leverage(solution.model, data), data);
  EXPECT_EQ(scores.num_saturated_rows, 1);
  EXPECT_EQ(scores.unit_leverage_rows.rows(), 0);

  const Matrix design = panel.with_dummies(solution);
  const Data dense = view(design, panel.responses);
  const ScaledModel truth = solve(dense, {.minimum_norm = false}).model;
  const auto press = [](const ScoreSums& sums, const ScaledModel& model) {
    return std::sqrt(sums.squared_errors[0]) / model.scaling.scale.tail(1)[0];
  };
  EXPECT_NEAR(press(scores, solution.model) / press(run_pass(hc3, truth, dense), truth), 1,
              kElevenDigits);
}

TEST(AbsorbedEffects, NameTheFirstBadCell) {
  Panel panel = random_panel(300, 2, {20, 4});
  panel.slope = integers(300, 1);
  panel.weights = Vector::Ones(300);
  const auto expect_bad = [&](Index row, Index column) {
    try {
      solve(panel.data());
      ADD_FAILURE() << "nothing was thrown";
    } catch (const BadValue& bad) {
      EXPECT_EQ(std::pair(bad.row, bad.column), std::pair(row, column));
    }
  };
  panel.responses(250) = kNaN;
  expect_bad(250, 2);
  panel.slope[200] = kNaN;
  expect_bad(200, 4);
  panel.weights[150] = -1;
  expect_bad(150, 3);
  panel.design(100, 1) = kInfinity;
  expect_bad(100, 1);
}

TEST(AbsorbedEffects, AreNeverIgnored) {
  Panel panel = random_panel(100, 2, {20, 4});
  const Codes groups(100, 0);
  Data data = panel.data();
  data.clusters = groups.data();
  const ScaledModel model = solve(data).model;
  ScaledModel bare = model;
  bare.effects.reset();
  Data fewer_sets = data;
  fewer_sets.effect_sets.pop_back();

  EXPECT_THROW(factorize(data), std::invalid_argument);
  EXPECT_THROW(solve_groups(data, 1), std::invalid_argument);
  EXPECT_THROW(solve(source_of(data, {})), std::invalid_argument);
  EXPECT_THROW(per_row(model, data, &RowResults::leverage), std::invalid_argument);
  EXPECT_THROW(run_pass(ScoresPass{.power = 1}, model, data), std::invalid_argument);
  EXPECT_THROW(per_row(bare, data, &RowResults::fitted), std::invalid_argument);
  EXPECT_THROW(run_pass(ScoresPass{}, bare, data), std::invalid_argument);
  EXPECT_THROW(run_pass(ScoresPass{}, model, fewer_sets), std::invalid_argument);
  panel.codes[0][9] = 20;
  EXPECT_THROW(run_pass(ScoresPass{}, model, data), std::invalid_argument);
  EXPECT_THROW(solve(data), std::invalid_argument);
}

}  // namespace
}  // namespace perpend::testing
