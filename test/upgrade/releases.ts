/**
 * Every release whose stored data the working tree must open: its custom resources, the chart's
 * Secrets and its keys in Redis. `npm run test:upgrade` upgrades from each. A release adds a line.
 */
export const releases = [{ formatVersion: 1, commit: '8821fbc760ba1db1e498976e56e844eeea710862' }];
