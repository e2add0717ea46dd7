package nativeaot

import (
	"regexp"
	"strings"
	"sync"

	"github.com/stackstitch/stackstitch/internal/dotnet/names"
)

// A method's symbol is Assembly_Namespace_Type<Arguments>__Method<Arguments>, with an underscore for each dot,
// plus sign, backtick or bracket in a name. So the C# compiler's "<>c.<Run>b__0" becomes "__c___Run_b__0".
type symbolPatterns struct{ closure, stateMachine, lambda, localFunction, arity, special *regexp.Regexp }

var patterns = sync.OnceValue(func() symbolPatterns {
	return symbolPatterns{
		closure:       regexp.MustCompile(`^(.+?)___c((?:__DisplayClass\d+_\d+|__\d+)?)(?:_\d+)?__(\D.*)$`),
		stateMachine:  regexp.MustCompile(`^(.+?)__(.+)_d(__\d+)(?:_\d+)?__(\D.*)$`),
		lambda:        regexp.MustCompile(`^_(.+)_b__([\d_]+)$`),
		localFunction: regexp.MustCompile(`^_(.+)_g__(.+?)_(\d+(?:_\d+)?)$`),
		arity:         regexp.MustCompile(`_(\d)(_|$)`),
		special:       regexp.MustCompile(`^_(c?ctor)(?:_\d+)?$`),
	}
})

// runtimeAssemblies are linked into every image, as symbols abbreviate them.
var runtimeAssemblies = []string{
	"S_P_CoreLib", "S_P_TypeLoader", "S_P_Reflection_Execution", "S_P_StackTraceMetadata", "S_P_Interop",
}

// SymbolName makes a readable name of the ELF symbol of a managed method. The symbol has lost the difference
// between a dot and an underscore and does not say where the assembly's name ends, so the result is approximate.
// It reports false for a symbol of any other form.
func (i *Image) SymbolName(symbol string) (names.Method, bool) {
	m := metadataReader{image: i}
	assemblies := m.assemblies()
	for n, name := range assemblies {
		assemblies[n] = strings.NewReplacer("System.Private.", "S_P_", ".", "_", "-", "_").Replace(name)
	}
	return symbolName(symbol, append(assemblies, runtimeAssemblies...))
}

func symbolName(symbol string, assemblies []string) (names.Method, bool) {
	if len(symbol) > maxNameLength || strings.IndexAny(symbol, "_<") == 0 || strings.Index(symbol, "__") <= 0 {
		return names.Method{}, false
	}
	symbol = withoutArguments(symbol)
	p := patterns()
	owner, name, _ := strings.Cut(symbol, "__")
	nested := ""
	if match := p.stateMachine.FindStringSubmatch(symbol); match != nil {
		owner, nested, name = match[1], "<"+match[2]+">d"+match[3], match[4]
	} else if match := p.closure.FindStringSubmatch(symbol); match != nil {
		owner, nested, name = match[1], "<>c"+match[2], match[3]
	}
	if owner == "" || name == "" {
		return names.Method{}, false
	}
	name = p.lambda.ReplaceAllString(name, "<$1>b__$2")
	name = p.localFunction.ReplaceAllString(name, "<$1>g__$2|$3")
	name = p.special.ReplaceAllString(name, ".$1")

	unqualified := owner
	for _, assembly := range assemblies {
		if rest, found := strings.CutPrefix(owner, assembly+"_"); found && len(rest) < len(unqualified) {
			unqualified = rest
		}
	}
	if primitive, found := primitives[owner]; found {
		unqualified = "System_" + primitive
	}
	path := strings.ReplaceAll(p.arity.ReplaceAllString(unqualified, "`$1$2"), "_", ".")
	dot := strings.LastIndexByte(path, '.')
	t := names.Type{Namespace: path[:max(dot, 0)], Name: path[dot+1:]}
	if nested != "" {
		t = names.Type{Name: nested, Outer: new(t)}
	}
	return names.Method{Owner: t, Name: name}, true
}

// primitives are the types of the System namespace that symbols spell with one word.
var primitives = map[string]string{
	"Bool": "Boolean", "Char": "Char", "Int8": "SByte", "UInt8": "Byte", "Int16": "Int16", "UInt16": "UInt16", "Int32": "Int32", "UInt32": "UInt32",
	"Int64": "Int64", "UInt64": "UInt64", "IntPtr": "IntPtr", "UIntPtr": "UIntPtr", "Single": "Single", "Double": "Double", "String": "String", "Object": "Object",
}

// withoutArguments drops the generic arguments. Brackets that follow an underscore are part of a stub's name.
func withoutArguments(symbol string) string {
	var kept strings.Builder
	depth := 0
	for n := range len(symbol) {
		switch c := symbol[n]; {
		case c == '<' && (depth > 0 || n > 0 && symbol[n-1] != '_'):
			depth++
		case c == '>' && depth > 0:
			depth--
		case depth == 0:
			kept.WriteByte(c)
		}
	}
	return kept.String()
}
