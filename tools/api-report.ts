// Records the package's public declarations: `npm run api-report`. With --check, it only compares.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';

const reportFile = 'docs/api-report.txt';

/** The declaration files of a build, kept in memory. */
function emitDeclarations(): { files: Map<string, string>; options: ts.CompilerOptions } {
  const { config } = ts.readConfigFile('tsconfig.build.json', (file) => ts.sys.readFile(file)) as {
    config: unknown;
  };
  const { fileNames, options } = ts.parseJsonConfigFileContent(config, ts.sys, process.cwd());
  const files = new Map<string, string>();
  const keep = (name: string, text: string) => files.set(name, text);
  ts.createProgram(fileNames, { ...options, removeComments: true }).emit(
    undefined,
    keep,
    undefined,
    true,
  );
  return { files, options };
}

function report(): string {
  const { files, options } = emitDeclarations();
  const { exports } = JSON.parse(readFileSync('package.json', 'utf8')) as {
    exports: Record<string, { types?: string }>;
  };
  const entries = Object.entries(exports).flatMap(([subpath, { types }]) =>
    types ? [{ name: path.posix.join('coppice', subpath), file: path.resolve(types) }] : [],
  );
  const paths = Object.fromEntries(entries.map(({ name, file }) => [name, [file]]));
  const host = ts.createCompilerHost(options);
  host.fileExists = (file) => files.has(file) || ts.sys.fileExists(file);
  host.readFile = (file) => files.get(file) ?? ts.sys.readFile(file);
  host.directoryExists = () => true;
  const program = ts.createProgram([...files.keys()], { ...options, paths }, host);
  const checker = program.getTypeChecker();

  const sections = entries.map(({ name, file }) => {
    const source = program.getSourceFile(file);
    const module = source && checker.getSymbolAtLocation(source);
    if (!module) throw new Error(`the build gives no ${file}`);
    const symbols = checker.getExportsOfModule(module).sort((a, b) => (a.name < b.name ? -1 : 1));
    const lines = symbols.flatMap((symbol) => {
      // The root only repeats what the subpaths have.
      if (name === 'coppice') return [symbol.name];
      const isAlias = (symbol.flags & ts.SymbolFlags.Alias) !== 0;
      const { declarations } = isAlias ? checker.getAliasedSymbol(symbol) : symbol;
      if (!declarations)
        throw new Error(`cannot find the declaration of ${symbol.name} in ${name}`);
      return declarations.map((node) => node.getText().replace(/^export (declare )?/, ''));
    });
    return `## ${name}\n\n${lines.join('\n')}\n`;
  });
  return ['# The public API. `npm run api-report` writes this file.\n', ...sections].join('\n');
}

const current = report();
if (!process.argv.includes('--check')) {
  writeFileSync(reportFile, current);
} else if (!existsSync(reportFile) || readFileSync(reportFile, 'utf8') !== current) {
  console.error(`The public API differs from ${reportFile}. If that is meant: npm run api-report`);
  process.exitCode = 1;
}
