// Compares each hand-written factorization with Eigen's, on one thread, and prints a Markdown
// table. Eigen gets the library's own compiler flags, as it would in a wheel.
//
// Usage: make bench-factorizations
#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <functional>
#include <random>
#include <span>
#include <string>

#include "block.h"
#include "perpend/solve.h"
#include "solver/rank.h"
#include "solver/svd.h"
#include "solver/triangular.h"

namespace {

using namespace perpend;
using namespace perpend::internal;

constexpr std::array<Index, 5> kSizes{5, 20, 100, 300, 1000};
constexpr Index kAccuracySize = 100;
// Eigen's JacobiSVD would take most of a minute on the largest size.
constexpr Index kMostJacobiColumns = 300;

const Execution& one_thread() {
  static const Execution execution{.threads = 1};
  return execution;
}

Matrix normal(Index rows, Index columns) {
  std::mt19937 engine(rows + columns);  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<double> draw;
  return Matrix::NullaryExpr(rows, columns, [&] { return draw(engine); });
}

// The R of a QR factorization by the kernel, which takes the rows a block at a time.
Matrix triangle_of(const Matrix& design) {
  const Index height = std::min<Index>(padded(design.rows()), 256);
  Matrix triangle = Matrix::Zero(design.cols(), design.cols());
  const Scratch scratch(height, design.cols());
  const Panel block = scratch.columns(0, design.cols());
  Lookahead nothing;
  for (Index first = 0; first < design.rows(); first += height) {
    const Index count = std::min(height, design.rows() - first);
    map(block, height).bottomRows(height - count).setZero();
    map(block, count) = design.middleRows(first, count);
    kernels().householder(padded(count), block, 0, design.cols(), panel_of(triangle), nothing);
  }
  return triangle;
}

// Inputs with p columns.
struct Problem {
  explicit Problem(Index p)
      : design(normal(2 * p, p)),
        upper(triangle_of(design)),
        gram(upper.transpose() * upper),
        square(normal(p, p)),
        graded(upper),
        deficient(design) {
    // Units from 1 to 10¹², in no order.
    for (Index j = 0; j < p; ++j) graded.col(j) *= std::pow(10.0, (j * 5) % 13);
    deficient.col(p - 1) = design.col(0) + design.col(1);
  }

  Matrix design, upper, gram, square, graded, deficient;
};

using Routine = std::function<Matrix(const Problem&)>;
using Error = std::function<double(const Problem&, const Matrix&)>;

// The least processor time of a call, over three batches or half a second.
double seconds_of(const Routine& routine, const Problem& problem) {
  double best = INFINITY;
  double total = 0;
  for (int calls = 1, batches = 0; batches < 3 && total < 0.5;) {
    const std::clock_t start = std::clock();
    for (int call = 0; call < calls; ++call) routine(problem);
    const double taken = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    total += taken;
    if (taken < 0.004) {
      calls *= 2;
    } else {
      best = std::min(best, taken / calls);
      ++batches;
    }
  }
  return best;
}

void compare(const std::vector<Problem>& problems, const char* job, const Routine& ours,
             const std::string& name, const Routine& eigen, const Error& error) {
  std::printf("| %s | `%s` |", job, name.c_str());
  for (const Problem& problem : problems) {
    if (name == "JacobiSVD" && problem.upper.cols() > kMostJacobiColumns) {
      std::printf(" |");
      continue;
    }
    const double time = seconds_of(ours, problem);
    const bool brief = time < 1e-3;
    std::printf(" %.1f (%.3g %s) |", seconds_of(eigen, problem) / time, time * (brief ? 1e6 : 1e3),
                brief ? "µs" : "ms");
  }
  const Problem problem(kAccuracySize);
  const auto digits = [&](const Routine& routine) {
    return std::clamp(-std::log10(error(problem, routine(problem))), 0.0, 16.0);
  };
  std::printf(" %.1f | %.1f |\n", digits(ours), digits(eigen));
  std::fflush(stdout);
}

using LongMatrix = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;

LongMatrix long_product(const Matrix& left, const Matrix& right) {
  return left.cast<long double>().lazyProduct(right.cast<long double>());
}

// The error of left * right as a value for `expected`, relative to the whole.
double product_error(const Matrix& left, const Matrix& right, const Matrix& expected) {
  return static_cast<double>((long_product(left, right) - expected.cast<long double>()).norm()) /
         expected.norm();
}

// The largest relative error of any value, against plain Jacobi rotations in long double.
double singular_value_error(const Matrix& matrix, const Matrix& values) {
  LongMatrix work = matrix.cast<long double>();
  for (int sweep = 0; sweep < 20; ++sweep) {
    for (Index i = 0; i < work.cols(); ++i) {
      for (Index j = 0; j < i; ++j) {
        Eigen::JacobiRotation<long double> rotation;
        rotation.makeJacobi(work.col(i).squaredNorm(), work.col(i).dot(work.col(j)),
                            work.col(j).squaredNorm());
        work.applyOnTheRight(i, j, rotation);
      }
    }
  }
  Vector exact = work.colwise().norm().cast<double>();
  std::ranges::sort(std::span(exact.data(), exact.size()), std::greater<>());
  return (values - exact).cwiseQuotient(exact).lpNorm<Eigen::Infinity>();
}

Matrix upper_part(const Matrix& matrix) {
  return matrix.topRows(matrix.cols()).triangularView<Eigen::Upper>();
}

void compare_triangular(const std::vector<Problem>& problems) {
  compare(
      problems, "Cholesky",
      [](const Problem& x) {
        Matrix factor = x.gram;
        cholesky(factor, 0, one_thread());
        return factor;
      },
      "LLT", [](const Problem& x) -> Matrix { return x.gram.llt().matrixU(); },
      [](const Problem& x, const Matrix& r) { return product_error(r.transpose(), r, x.gram); });
  compare(
      problems, "Triangular inverse",
      [](const Problem& x) { return invert_upper(x.upper, one_thread()); }, "triangularView.solve",
      [](const Problem& x) {
        Matrix inverse = Matrix::Identity(x.upper.rows(), x.upper.rows());
        x.upper.triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(inverse);
        return inverse;
      },
      [](const Problem& x, const Matrix& inverse) {
        return product_error(inverse, x.upper, Matrix::Identity(inverse.rows(), inverse.rows()));
      });
  compare(
      problems, "Triangular solve, p right sides",
      [](const Problem& x) { return solve_upper(x.upper, x.square, one_thread()); },
      "triangularView.solve",
      [](const Problem& x) -> Matrix {
        return x.upper.triangularView<Eigen::Upper>().solve(x.square);
      },
      [](const Problem& x, const Matrix& b) { return product_error(x.upper, b, x.square); });
  compare(
      problems, "Triangular product",
      [](const Problem& x) { return times_upper(x.square, x.upper, one_thread()); },
      "triangularView *",
      [](const Problem& x) -> Matrix { return x.square * x.upper.triangularView<Eigen::Upper>(); },
      [](const Problem& x, const Matrix& c) { return product_error(x.square, x.upper, c); });
}

void compare_qr(const std::vector<Problem>& problems) {
  compare(
      problems, "QR of 2p rows", [](const Problem& x) { return triangle_of(x.design); },
      "HouseholderQR",
      [](const Problem& x) { return upper_part(x.design.householderQr().matrixQR()); },
      [](const Problem& x, const Matrix& r) {
        return product_error(x.design.transpose(), x.design,
                             long_product(r.transpose(), r).cast<double>());
      });
  // Both give the weights of the aliased column on the kept ones, which are 1 or -1 twice.
  compare(
      problems, "Rank, inverse and dependency, 2p rows",
      [](const Problem& x) {
        const Vector norms = x.deficient.colwise().norm();
        const Vector shift = Vector::Zero(norms.size());
        const RankRule rule{norms, shift, kDefaultRankTolerance};
        return reveal_rank(x.deficient, {}, false, rule, one_thread()).dependencies;
      },
      "ColPivHouseholderQR",
      [](const Problem& x) -> Matrix {
        const Eigen::ColPivHouseholderQR<Matrix> qr(x.deficient);
        const Index rank = qr.cols() - 1;
        const Matrix inverse = invert_upper(qr.matrixR().topLeftCorner(rank, rank), one_thread());
        return inverse * qr.matrixR().col(rank).head(rank);
      },
      [](const Problem& /*x*/, const Matrix& weights) {
        return (weights.array() - weights.array().round()).abs().maxCoeff();
      });
}

void compare_svd(const std::vector<Problem>& problems) {
  for (const auto& [job, input] : {std::pair{"Singular values, like units", &Problem::upper},
                                   {"Singular values, units 10¹² apart", &Problem::graded}}) {
    const Matrix Problem::* const member = input;
    const Routine ours = [=](const Problem& x) -> Matrix {
      return singular_values_of(x.*member, x.upper.cols(), one_thread());
    };
    const Error error = [=](const Problem& x, const Matrix& values) {
      return singular_value_error(x.*member, values);
    };
    compare(
        problems, job, ours, "BDCSVD",
        [=](const Problem& x) -> Matrix {
          return Eigen::BDCSVD<Matrix>(x.*member).singularValues();
        },
        error);
    compare(
        problems, job, ours, "JacobiSVD",
        [=](const Problem& x) -> Matrix {
          return Eigen::JacobiSVD<Matrix>(x.*member).singularValues();
        },
        error);
  }
  const Routine ours = [](const Problem& x) {
    return solve_by_svd(x.upper, x.square.col(0), one_thread());
  };
  const Error error = [](const Problem& x, const Matrix& b) {
    return product_error(x.upper, b, x.square.col(0));
  };
  constexpr int kVectors = Eigen::ComputeThinU | Eigen::ComputeThinV;
  compare(
      problems, "Solve by SVD", ours, "BDCSVD",
      [](const Problem& x) -> Matrix {
        return Eigen::BDCSVD<Matrix>(x.upper, kVectors).solve(x.square.col(0));
      },
      error);
  compare(
      problems, "Solve by SVD", ours, "JacobiSVD",
      [](const Problem& x) -> Matrix {
        return Eigen::JacobiSVD<Matrix>(x.upper, kVectors).solve(x.square.col(0));
      },
      error);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an error should end the run.
  std::printf("Eigen's time over ours (and our time) for p columns, with %s kernels. ",
              instruction_set().c_str());
  std::printf("Correct digits are at p = %d.\n\n| Job | Eigen |", static_cast<int>(kAccuracySize));
  std::vector<Problem> problems;
  std::string rule = "|---|---|--:|--:|";
  for (const Index size : kSizes) {
    std::printf(" p = %d |", static_cast<int>(size));
    rule += "--:|";
    problems.emplace_back(size);
  }
  std::printf(" Our digits | Eigen's |\n%s\n", rule.c_str());
  compare_triangular(problems);
  compare_qr(problems);
  compare_svd(problems);
}
