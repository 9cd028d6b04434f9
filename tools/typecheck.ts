// Type-checks one project: `node tools/typecheck.ts DIR`. It reports what `tsc --project .` would
// report for the files in DIR. What those import is read, but is left to its own project's check.
import path from 'node:path';
import ts from 'typescript';

const dir = path.resolve(process.argv[2] ?? '.') + path.sep;
const config: unknown = ts.readConfigFile('tsconfig.json', (file) => ts.sys.readFile(file)).config;
const { fileNames, options, errors } = ts.parseJsonConfigFileContent(config, ts.sys, process.cwd());

const files = fileNames.filter((file) => file.startsWith(dir));
if (files.length === 0) throw new Error(`tsconfig.json includes no file in ${dir}`);

const host = ts.createCompilerHost(options);
const program = ts.createProgram(files, { ...options, incremental: false }, host);
const diagnostics = ts.sortAndDeduplicateDiagnostics([
  ...errors,
  ...files.flatMap((file) => ts.getPreEmitDiagnostics(program, program.getSourceFile(file))),
]);
process.stderr.write(ts.formatDiagnostics(diagnostics, host));
process.exitCode = diagnostics.length > 0 ? 1 : 0;
