const { env } = process;
const mode = env.HIERARCHY_MODE ?? 'manage';

if (mode === 'manage') {
  const { manageOperator } = await import('./operator.ts');
  await manageOperator({ env }).run();
} else if (mode === 'follow') {
  const { followOperator } = await import('./follow/operator.ts');
  await followOperator({ env }).run();
} else {
  console.error(`HIERARCHY_MODE is ${JSON.stringify(mode)}; it must be "manage" or "follow"`);
  process.exitCode = 2;
}
