/** The watcher's service account, and its own RoleBinding in each namespace of a tree. */
export const watcherName = 'coppice-hierarchy-watcher';

/** The ClusterRole that those bindings grant. */
export const treeRoleName = 'coppice-hierarchy-watcher-tree';

/** On an anchor that lost a race for its name, and is to get it once it is free. */
export const waitingAnnotation = 'coppice.dev/waiting-for-name';

/** The chart's ValidatingWebhookConfiguration, and its MutatingWebhookConfiguration. */
export const webhookConfigurationName = 'coppice-hierarchy';

/** The webhook in it whose rules follow the propagated resources. */
export const objectsWebhookName = 'objects.hierarchy.coppice.dev';

export const anchorCrdName = 'subnamespaceanchors.hnc.x-k8s.io';
export const hierarchyCrdName = 'hierarchyconfigurations.hnc.x-k8s.io';
