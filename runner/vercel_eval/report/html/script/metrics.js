// The ways to choose trials by a metric, and how a metric's value shows in the grid.
const valueOf = (trial, metric) => (Object.hasOwn(trial.metrics, metric.name) ? trial.metrics[metric.name] : undefined);

// A metric from 0 to 1 splits the trials into those that have the best value and the rest.
function choicesOf(metric) {
  const choice = (words, accepts) => ({
    name: `${metric.name}: ${words}`,
    metric,
    test: (trial) => valueOf(trial, metric) !== undefined && accepts(valueOf(trial, metric)[0]),
  });
  const measured = choice("any value", () => true);
  if (metric.scale !== "fraction") return [measured];
  if (metric.is_yes_or_no) return [choice("yes", (value) => value === 1), choice("no", (value) => value === 0), measured];
  if (metric.better === "lower") return [measured, choice("above 0", (value) => value > 0), choice("0", (value) => value === 0)];
  return [measured, choice("below 1", (value) => value < 1), choice("1", (value) => value === 1)];
}

const metricChoices = new Map(data.metrics.flatMap(choicesOf).map((choice) => [choice.name, choice]));

// The filter behind a metric's figure: the trials that a rate counts, or all that have a value.
const filterOfMetric = (name) => [...metricChoices.values()].find((choice) => choice.metric.name === name)?.name;

// A trial may pass although a metric with `better: lower` is above 0, so the grid flags that trial.
const unwantedMetrics = data.metrics.filter((metric) => metric.scale === "fraction" && metric.better === "lower");
const flagsOf = (trial) => unwantedMetrics.filter((metric) => valueOf(trial, metric)?.[0] > 0).map((metric) => metric.name);
