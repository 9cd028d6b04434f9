export { followTree, type FeedFollower, type FollowOptions } from './follow.ts';
export { publishTree, type PublishOptions, type TreePublisher } from './publish.ts';
export { readTree } from './read.ts';
export { treeScope } from './scope.ts';
