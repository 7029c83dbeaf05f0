// Fits a line through six points, and prints its slope with the standard error.
#include <perpend/solve.h>

#include <cmath>
#include <exception>
#include <iostream>

int main() try {
  const Eigen::VectorXd x{{1, 2, 3, 4, 5, 6}};
  const Eigen::VectorXd y{{1, 3, 2, 5, 4, 6}};
  const perpend::Solution fit = perpend::solve(perpend::view(x, y, /*intercept=*/true));
  const double sigma = fit.residual_norm[0] / std::sqrt(x.size() - fit.rank());
  std::cout << "slope " << fit.coef(1, 0) << " se " << sigma * fit.inference.unit_errors[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
