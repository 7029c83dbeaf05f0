# Prints the least seconds that each of R's answers takes after the fit, for answers.py.
suppressMessages({library(emmeans); library(multcomp); library(car)})
types <- c("numeric", "numeric", "numeric", "factor", "factor")
data <- read.csv(commandArgs(TRUE)[1], colClasses = types)
fit <- lm(y ~ g * h + x + I(x^2) + z, data)
dunnett <- function() {
  family <- as.glht(contrast(emmeans(fit, "g"), "trt.vs.ctrl"))
  list(summary(family), confint(family))
}
jobs <- list(
  "emmeans" = function() summary(emmeans(fit, "g")),
  "emmeans, pairs" = function() summary(pairs(emmeans(fit, "g")), infer = TRUE),
  "multcomp" = dunnett,
  "emtrends" = function() summary(emtrends(fit, "h", "x"), infer = TRUE),
  "car" = function() deltaMethod(fit, "-x / (2 * `I(x^2)`)")
)
for (name in names(jobs)) {
  times <- c()
  while (length(times) < 20 && sum(times) < 1) {
    start <- Sys.time()
    suppressWarnings(suppressMessages(jobs[[name]]()))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat(name, "\t", min(times), "\n", sep = "")
}
