import { readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';

interface Published {
  program: ts.Program;
  /** Each subpath of the package, with its declaration file. */
  entries: { name: string; file: string }[];
  isOurs: (source: ts.SourceFile) => boolean;
}

/**
 * Builds the declaration files in memory, as a user would get them. Throws unless the apps compile
 * against those alone, and so use nothing that is marked as internal.
 */
export function compilePublished(): Published {
  const read = (file: string) => ts.sys.readFile(file);
  const config: unknown = ts.readConfigFile('tsconfig.build.json', read).config;
  const { fileNames, options } = ts.parseJsonConfigFileContent(config, ts.sys, process.cwd());
  const within = (folder: string) => fileNames.filter((f) => f.startsWith(path.resolve(folder)));

  const files = new Map<string, string>();
  const keep = (name: string, text: string) => files.set(name, text);
  const source = ts.createProgram(within('libs'), { ...options, removeComments: true });
  source.emit(undefined, keep, undefined, true);

  const { exports } = JSON.parse(readFileSync('package.json', 'utf8')) as {
    exports: Record<string, { types?: string }>;
  };
  const entries = Object.entries(exports).flatMap(([subpath, { types }]) =>
    types ? [{ name: path.posix.join('coppice', subpath), file: path.resolve(types) }] : [],
  );
  const paths = {
    ...Object.fromEntries(entries.map(({ name, file }) => [name, [file]])),
    '#base': [path.resolve('dist/libs/base/src/index.d.ts')],
  };
  const host = ts.createCompilerHost(options);
  host.fileExists = (file) => files.has(file) || ts.sys.fileExists(file);
  host.readFile = (file) => files.get(file) ?? read(file);
  host.directoryExists = () => true;
  const roots = [...files.keys(), ...within('apps')];
  const program = ts.createProgram(roots, { ...options, paths, skipLibCheck: false }, host);

  const faults = roots.flatMap((file) =>
    program.getSemanticDiagnostics(program.getSourceFile(file)),
  );
  if (faults.length > 0) {
    throw new Error(`the published types do not suffice:\n${ts.formatDiagnostics(faults, host)}`);
  }
  return { program, entries, isOurs: ({ fileName }) => files.has(fileName) };
}
