package symbolize

import (
	"cmp"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/unwind"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/managed"
)

// placesAt returns what any stack has at a site: the inlined calls, then the physical one.
func (y *Symbolizer) placesAt(s *unwind.Site) []callstack.Place {
	return y.places.Get(s, func() []callstack.Place { return y.name(s) })
}

func (y *Symbolizer) name(s *unwind.Site) []callstack.Place {
	place := callstack.Place{Kind: backtrace.Unknown, PC: new(s.PC.Address()), At: s.PC, Interrupted: s.PC.Interrupted(), Image: s.Module}
	if s.Code != nil && s.Code.Module() != nil {
		place.Image = s.Code.Module()
	}
	if s.Module != nil {
		place.Module = s.Module.Name()
	}
	switch {
	case s.IsManaged():
		return y.managedPlaces(s, place)
	case s.Code != nil:
		place.Kind, place.Stub, place.NoCFI = backtrace.Stub, y.StubKind(s), true
	case s.Module != nil:
		return y.nativePlaces(s, place)
	case s.IsTrampoline():
		place.Kind = backtrace.Trampoline
	case s.MayBeCode():
		y.nameAnonymous(s, &place)
	}
	return []callstack.Place{place}
}

func (y *Symbolizer) nativePlaces(s *unwind.Site, place callstack.Place) []callstack.Place {
	place.Kind = backtrace.Native
	if !s.HasTable() && y.nameUnreadAssembly(s, &place) {
		return []callstack.Place{place}
	}
	if s.Module.Base == 0 || s.PC.Address() < s.Module.Base {
		return []callstack.Place{place}
	}
	place.ModuleOffset = new(backtrace.Offset(s.PC.Address() - s.Module.Base))
	if s.IsTrampoline() {
		place.Kind = backtrace.Trampoline
		return []callstack.Place{place}
	}
	// Without the image there is no telling whether it has a table.
	if y.ImageOf(s.Module).IsWhole() && !s.HasTable() && !s.IsOutermost() {
		place.NoCFI, place.Stub = true, y.StubKind(s)
	}
	return withSymbols(place, y.Symbols.At(s.Module, s.Offset()))
}

// nameUnreadAssembly reports whether a site is in an assembly whose file is missing, and says what it can of it.
func (y *Symbolizer) nameUnreadAssembly(s *unwind.Site, place *callstack.Place) bool {
	offset, isListed := y.Runtime.AssemblyOffset(s.PC.Address())
	isOwnFile := backtrace.IsAssembly(s.Module.Path) // and not a part of a single-file program
	if !isOwnFile && !isListed {
		return false
	}
	if isOwnFile && isListed {
		place.ModuleOffset = &offset
	}
	place.Kind, place.Code = backtrace.Managed, managed.ReadyToRunCode // an assembly holds no other code
	y.nameFromPerfMap(s, place)
	return true
}

// withSymbols returns a copy of place for each symbol, or place alone if there is none.
func withSymbols(place callstack.Place, symbols []backtrace.Symbol) []callstack.Place {
	if len(symbols) == 0 {
		return []callstack.Place{place}
	}
	places := make([]callstack.Place, len(symbols))
	for i, symbol := range symbols {
		places[i] = place
		f := &places[i]
		f.Function, f.Parameters, f.File, f.Line = symbol.Function, symbol.Parameters, symbol.File, symbol.Line
		if f.Inlined = i < len(symbols)-1; f.Inlined {
			f.NoCFI, f.Stub = false, ""
		} else if symbol.End != 0 && *place.ModuleOffset >= symbol.Start {
			f.FunctionOffset = new(*place.ModuleOffset - symbol.Start)
		}
	}
	return places
}

func (y *Symbolizer) managedPlaces(s *unwind.Site, place callstack.Place) []callstack.Place {
	position := s.Code.Position(s.PC)
	place = inMethod(place, &position)
	place.Code, place.ModuleOffset, place.FunctionOffset, place.Funclet = s.Code.Kind, position.ModuleOffset, &position.Offset, position.Funclet
	for _, region := range position.TryRegions {
		place.TryRegions = append(place.TryRegions, report.TryRegion(region))
	}
	if place.Function == "" {
		y.nameFromPerfMap(s, &place)
	}
	return []callstack.Place{place}
}

// inMethod returns a place with the names and the line of a managed method.
func inMethod(place callstack.Place, m *managed.Position) callstack.Place {
	place.Kind, place.Function, place.Parameters, place.Display = backtrace.Managed, m.Function, m.Parameters, m.Display
	place.Image, place.Module, place.Token = cmp.Or(m.Image, place.Image), m.Module, report.Token(m.Token)
	place.Hidden, place.DoesNotReturn, place.Provenance = m.Hidden, m.DoesNotReturn, m.Provenance
	setSource(&place, m.Source)
	return place
}

// nameAnonymous says what can be said of code in no module, of which the runtime has no record.
func (y *Symbolizer) nameAnonymous(s *unwind.Site, place *callstack.Place) {
	place.NoCFI = true
	y.nameFromPerfMap(s, place)
	if place.Kind == backtrace.Unknown && y.IsStub(s) {
		place.Kind, place.Stub = backtrace.Stub, y.StubKind(s)
	}
}

func (y *Symbolizer) nameFromPerfMap(s *unwind.Site, place *callstack.Place) {
	if y.PerfMap == nil {
		return
	}
	switch entry, listed := y.PerfMap.At(s.PC.Lookup()); {
	case !listed:
	case entry.Stub != "":
		place.Kind, place.Stub = backtrace.Stub, entry.Stub
	default:
		place.Kind, place.NoCFI = backtrace.Managed, false
		place.Function, place.Parameters = entry.Function, entry.Parameters
		place.Display = names.Readable(entry.Function) + entry.Parameters
		place.FunctionOffset = new(backtrace.Offset(s.PC.Address() - entry.Start))
		if place.Code == "" {
			place.Code = managed.JITCode
		}
		if place.Module == "" && entry.Assembly != "" {
			place.Module = entry.Assembly + ".dll"
		}
	}
}
