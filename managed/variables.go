package managed

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/clr"
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/dotnet/statement"
	"github.com/stackstitch/stackstitch/internal/process/variable"
)

// Inspector reads the variables of JIT-compiled and ReadyToRun frames. It is not safe for concurrent use.
type Inspector struct {
	runtime *Runtime
	types   *clr.DataTypes
	// places has what holds of all the frames at a PC, or nil.
	places map[backtrace.PC]*inspected
}

// Inspector returns a new Inspector, or nil if the process has no CoreCLR whose records can be read.
func (r *Runtime) Inspector() *Inspector {
	if r.core == nil || r.core.DataTypes() == nil {
		return nil
	}
	return &Inspector{r, r.core.DataTypes(), map[backtrace.PC]*inspected{}}
}

// Inspection is a frame to inspect.
type Inspection struct {
	// Activation has no Registers for a frame that has left the stack.
	Activation
	// Memory is where its values are read, so that a caller can tell those reads from the runtime's.
	Memory backtrace.Memory
	Staleness
	// Faulted is set when PC may be an instruction that faulted on null.
	Faulted bool
}

// Variables returns the arguments and the locals that are in scope, with their contents.
func (in *Inspector) Variables(at Inspection) []backtrace.Variable {
	f := in.frame(at)
	if f == nil {
		return nil
	}
	var listed []variable.Named
	for _, v := range f.Variables {
		if v.Name != "" {
			listed = append(listed, v)
		}
	}
	for i, v := range f.Variables {
		// The method that only starts a state machine has the arguments as they were passed.
		if f.holders[i] && (i < f.Arguments || v.Value.Field(names.StateField).Type == nil) {
			listed = addHoisted(listed, v.Value, 0)
		}
	}
	var described []backtrace.Variable
	for _, v := range listed[:min(len(listed), variable.MaxVariables)] {
		described = append(described, variable.Describe(v))
	}
	return described
}

// addHoisted adds the variables that the compiler keeps in a closure or a state machine. The method's own copy of
// an argument that was moved there is no longer kept up, and neither is a state machine's once a closure has one.
func addHoisted(listed []variable.Named, holder variable.Value, depth int) []variable.Named {
	const maxNesting = 4
	fields, seen, closures := holder.Fields(), map[string]bool{}, 0
	for _, field := range fields[:min(len(fields), variable.MaxVariables)] {
		name := names.Hoisted(field.Name)
		switch i := slices.IndexFunc(listed, func(v variable.Named) bool { return v.Name == name }); {
		case name == "":
		case i < 0:
			listed = append(listed, variable.Named{Name: name, Kind: statement.KindOfHoisted(name), Value: field.Value})
		case seen[name]: // two scopes have such a local
			listed[i].Value = variable.Value{}
		default:
			listed[i].Value = field.Value
		}
		seen[name] = true
	}
	for _, field := range fields {
		if names.LeadsToClosure(field.Name) && depth < maxNesting && closures < maxNesting {
			listed, closures = addHoisted(listed, field.Value, depth+1), closures+1
		}
	}
	return listed
}

// inspected is a frame with its IL and its variables.
type inspected struct {
	statement.Frame
	// holders marks the variables that are closures and state machines.
	holders  map[int]bool
	homes    []debuginfo.Home
	bounds   debuginfo.Map
	ilOffset uint32
	// mapped is set when ilOffset is known.
	mapped bool
	// run is what the bounds themselves say of the instruction, where ilOffset may be that of a neighbour.
	run debuginfo.ILOffset
}

// frame returns nil unless the method's IL can be read.
func (in *Inspector) frame(at Inspection) *inspected {
	if _, isKnown := in.places[at.PC]; !isKnown {
		in.places[at.PC] = in.readPlace(at.Code, at.PC)
	}
	if in.places[at.PC] == nil {
		return nil
	}
	f := *in.places[at.PC]
	f.Variables = slices.Clone(f.Variables)
	// In a prolog and an epilog the registers and slots are not yet, or no longer, as recorded.
	// Only the method's own prolog makes calls, so any other call that is counted with one follows it.
	isOrdinaryCall := !at.PC.Interrupted() && (f.run == debuginfo.Epilog || at.funclet() != "")
	if at.Registers != nil && (f.run != debuginfo.Prolog && f.run != debuginfo.Epilog || isOrdinaryCall) {
		f.place(at)
	}
	return &f
}

// readPlace returns a frame whose variables have no values yet.
func (in *Inspector) readPlace(c *Code, pc backtrace.PC) *inspected {
	if c == nil || c.Kind != JITCode && c.Kind != ReadyToRunCode {
		return nil
	}
	m := c.method()
	if m.definedIn == nil || m.token.Table() != metadata.MethodDef || m.assembly == nil || m.assembly.file == nil || len(c.bounds()) == 0 {
		return nil
	}
	body, bodyErr := il.Read(m.assembly.file, m.definedIn, m.token)
	prototype, prototypeErr := m.definedIn.Prototype(m.token)
	locals, localsErr := m.definedIn.Locals(body.Locals)
	owner, ownerErr := m.definedIn.DeclaringType(m.token)
	if cmp.Or(bodyErr, prototypeErr, localsErr, ownerErr) != nil {
		return nil
	}
	f := &inspected{
		Frame:   statement.Frame{Tables: m.definedIn, Method: body, HasThis: prototype.HasThis},
		holders: map[int]bool{}, bounds: c.bounds(),
	}
	f.ilOffset, f.mapped = f.bounds.ILOffset(c.offsetOf(pc), !pc.Interrupted())
	f.run = f.bounds.Run(c.instructionOffset(pc)).IL
	f.Getter = func(object variable.Value, callee metadata.Token) string { return in.fieldOfGetter(m, object, callee) }
	var scope clr.Scope
	scope, f.homes = in.placesOf(c)
	add := func(name string, kind backtrace.VariableKind, declared names.Type, t *variable.Type) {
		if declared.Kind == names.ByRef { // as a local function gets its closure
			declared = *declared.Element
		}
		if f.holders[len(f.Variables)] = declared.HoldsVariables(); declared.HoldsVariables() {
			name = ""
		}
		f.Variables = append(f.Variables, variable.Named{Name: name, Kind: kind, Value: variable.Value{Type: t}})
	}
	if prototype.HasThis {
		add("this", backtrace.ArgumentVariable, m.name.Owner, in.types.This(scope, m.definedIn, owner))
	}
	parameterNames := m.definedIn.ParameterNames(m.token)
	for i, parameter := range prototype.Parameters {
		add(parameterNames[i], backtrace.ArgumentVariable, parameter.Name, in.types.Declared(scope, parameter))
	}
	f.Arguments = len(f.Variables)
	for i, name := range f.localNames(m, len(locals)) {
		add(name, backtrace.LocalVariable, locals[i].Name, in.types.Declared(scope, locals[i]))
	}
	f.Optimised = c.Kind == ReadyToRunCode || !f.keepsAllOnStack()
	return f
}

// localNames gives no name to the compiler's own locals, and without a PDB it numbers them all as disassemblers do.
func (f *inspected) localNames(m method, count int) []string {
	all := make([]string, count)
	var inScope map[int]string
	if m.assembly.pdb() != nil {
		inScope = m.assembly.pdb().Locals(m.token, f.ilOffset)
	}
	for i := range all {
		if all[i] = inScope[i]; m.assembly.pdb() == nil {
			all[i] = "V_" + strconv.Itoa(i)
		}
	}
	return all
}

// fieldOfGetter returns the field that a call in a method returns, if its callee does nothing else, or "".
func (in *Inspector) fieldOfGetter(caller method, object variable.Value, token metadata.Token) string {
	a, calling := caller.assembly, caller.definedIn
	if definition, err := calling.Definition(token); err != nil || definition.Virtual {
		if object.Kind() == variable.Alias {
			object = object.Target()
		}
		callee, _ := calling.Method(token) // without a name it is not found
		var module *clr.Module
		if module, token = in.types.Override(object.Target().Type, callee.Name); module == nil {
			return ""
		}
		a = in.runtime.recordedAssembly(module)
	}
	tables, err := a.metadata()
	if err != nil || a.file == nil {
		return ""
	}
	body, err := il.Read(a.file, tables, token)
	fieldToken, isPlain := statement.FieldOfGetter(body)
	if err != nil || !isPlain {
		return ""
	}
	field, _ := tables.Field(fieldToken) // without a name it is not read
	return field.Name
}

// ObjectType names the object at an address that the code holds, and reports whether there may be one.
func (c *Code) ObjectType(address backtrace.Address) (string, bool) {
	found := c.runtime.objectAt(c, address)
	return found.typeName, !found.invalid
}
