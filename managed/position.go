package managed

import (
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
)

// Position is a place in a method. Whatever is unknown is zero.
type Position struct {
	// Function is as in metadata, without parameters. Display is as C# would have it, with them.
	Function, Parameters, Display string
	Token                         uint32
	// Module is a file name. ModuleOffset is set for code that lies in that file.
	Module       string
	ModuleOffset *backtrace.Offset
	// Image is the file that the method comes from, or nil. NativeAOT code has no Provenance.
	Image      *backtrace.Module
	Provenance Provenance
	// Offset counts from the method's first instruction.
	Offset backtrace.Offset
	Source
	// Hidden is set for a method that .NET leaves out of its traces: it or its type has StackTraceHidden, or it has
	// AggressiveInlining. DoesNotReturn is set by the attribute of that name, which NativeAOT does not keep.
	Hidden, DoesNotReturn bool
	// Funclet is "catch", "filter", "finally" or "fault" in a handler.
	Funclet string
	// TryRegions cover the place, innermost first.
	TryRegions []TryRegion
}

// Source is a place in a method's IL and in its source. Whatever is unknown is zero.
type Source struct {
	ILOffset *int
	File     string
	Line     int
	// Document is set where a PDB gave the line.
	Document Document
}

// isOf reports whether two places have the same line, or both have none.
func (s Source) isOf(other Source) bool { return s.Line == other.Line && s.File == other.File }

// TryRegion is a protected range of a method's code.
type TryRegion struct {
	// Handler is "catch", "filter", "finally" or "fault".
	Handler    string
	Start, End backtrace.Offset
}

// span is a range of offsets in a method.
type span struct{ start, end uint32 }

func (s span) contains(offset uint32) bool { return s.start <= offset && offset < s.end }

// funcletAt returns the kind of the handler whose code holds an offset, or "".
func (c *Code) funcletAt(offset uint32) il.HandlerKind {
	for _, clause := range c.clauses() {
		switch inHandler := (span{clause.HandlerStart, clause.HandlerEnd}).contains(offset); {
		case clause.TryStart == clause.TryEnd:
			// It marks a finally that was copied into the method's body, which is no funclet.
		case clause.Kind == il.Filter && span{clause.FilterStart, clause.HandlerStart}.contains(offset):
			return il.Filter
		case inHandler && clause.Kind == il.Filter:
			return il.Catch
		case inHandler:
			return clause.Kind
		}
	}
	return ""
}

// instructionOffset returns an offset inside the instruction that a frame at pc is executing.
func (c *Code) instructionOffset(pc backtrace.PC) uint32 {
	return c.offsetOf(pc) - uint32(pc.Address()-pc.Lookup())
}

// Position describes a pc in a method.
func (c *Code) Position(pc backtrace.PC) Position {
	if c.Kind == StubCode {
		return Position{}
	}
	position, within := c.method().position(), c.instructionOffset(pc)
	position.Image, position.Offset, position.Funclet = c.Module(), backtrace.Offset(c.offsetOf(pc)), string(c.funcletAt(within))
	if c.holder != nil && (position.Module == "" || position.Module == c.holder.Name() || c.holder == c.runtime.program()) {
		if position.ModuleOffset = new(backtrace.Offset(pc.Address() - c.base)); position.Module == "" {
			position.Module = c.holder.Name()
		}
	}
	for _, clause := range c.clauses() {
		region := TryRegion{string(clause.Kind), backtrace.Offset(clause.TryStart), backtrace.Offset(clause.TryEnd)}
		if (span{clause.TryStart, clause.TryEnd}).contains(within) && !slices.Contains(position.TryRegions, region) {
			position.TryRegions = append(position.TryRegions, region)
		}
	}
	if c.Kind == NativeAOTCode {
		c.addNativeSource(&position, pc)
	} else {
		position.Source = c.lineAt(pc)
	}
	return position
}

// position has what holds of every place in the method.
func (m method) position() Position {
	position := Position{Token: uint32(m.token), Hidden: m.hidden}
	if m.name.Name != "" {
		position.Function, position.Parameters, position.Display = m.name.Function(), m.name.Parameters(), m.name.Display()
	}
	if m.definedIn != nil && m.token != 0 {
		position.Hidden, position.DoesNotReturn = m.definedIn.IsHidden(m.token), m.definedIn.DoesNotReturn(m.token)
	}
	if m.assembly != nil {
		position.Module, position.Image, position.Provenance = m.assembly.name, m.assembly.module, m.assembly.provenance()
	}
	return position
}

// lineAt goes by the map from native code to IL.
func (c *Code) lineAt(pc backtrace.PC) (source Source) {
	m := c.method()
	offset, mapped := c.bounds().ILOffset(c.offsetOf(pc), !pc.Interrupted())
	switch {
	case mapped:
		return m.assembly.lineAt(m.token, offset)
	case m.token != 0 && m.assembly != nil && m.assembly.pdb() != nil:
		only, _ := m.assembly.pdb().OnlyPosition(m.token) // most methods have several lines
		source.File, source.Line, source.Document = only.File, only.Line, Document{only.Document}
	}
	return source
}

// lineAt returns the place of an instruction. The assembly may be nil.
func (a *assembly) lineAt(method metadata.Token, offset uint32) Source {
	source := Source{ILOffset: new(int(offset))}
	if a != nil && method != 0 && a.pdb() != nil {
		found, _ := a.pdb().Position(method, offset) // generated code has no line
		source.File, source.Line, source.Document = found.File, found.Line, Document{found.Document}
	}
	return source
}
