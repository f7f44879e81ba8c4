// Reads the documentation that an editor shows for the package's published types.
import ts from "typescript";

/** Returns a function from the name of a function exported by `path` to the docs of each option in its last parameter. */
export function readOptionDocs(path) {
  const program = ts.createProgram([path], { module: ts.ModuleKind.NodeNext, strict: true, types: [] });
  const checker = program.getTypeChecker();
  const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(path)));
  return (name) => {
    const [call] = checker.getTypeOfSymbol(exported.find((symbol) => symbol.name === name)).getCallSignatures();
    const options = checker.getNonNullableType(checker.getTypeOfSymbol(call.parameters.at(-1)));
    return (options.isUnion() ? options.types : [options])
      .flatMap((variant) => variant.getProperties())
      .map((option) => [option.name, ts.displayPartsToString(option.getDocumentationComment(checker))]);
  };
}
