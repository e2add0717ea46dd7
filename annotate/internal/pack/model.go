package pack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/logline"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// maxExceptions bounds an exception with all its inner ones.
const maxExceptions = 1000

// each converts the elements of a slice. An empty one gives nil.
func each[From, To any](all []From, convert func(From) To) []To {
	var converted []To
	for _, element := range all {
		converted = append(converted, convert(element))
	}
	return converted
}

// storeProcess leaves out where the arguments lie.
func storeProcess(p *backtrace.Process) storedProcess {
	return storedProcess{
		Source: string(p.Source), Arch: string(p.Arch), PID: p.PID, Command: p.Command, Entry: p.Entry, Signal: (*storedSignal)(p.Signal),
		PointerAuthMask: p.PointerAuthMask, MissingBytes: p.MissingBytes, Damage: p.Damage,
		Threads: each(p.Threads, func(t *backtrace.Thread) storedThread { return storeThread(t, p.Arch) }),
		Modules: each(p.Modules, storeModule), Regions: each(p.Regions, storeRegion), Listings: each(p.Listings, storeListing),
	}
}

func (s storedProcess) load() (*backtrace.Process, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	arch := backtrace.Arch(s.Arch)
	return &backtrace.Process{
		Source: backtrace.Source(s.Source), Arch: arch, PID: s.PID, Command: s.Command, Entry: s.Entry, Signal: (*backtrace.Signal)(s.Signal),
		PointerAuthMask: s.PointerAuthMask, MissingBytes: s.MissingBytes, Damage: s.Damage,
		Threads: each(s.Threads, func(t storedThread) *backtrace.Thread { return t.load(arch) }),
		Modules: each(s.Modules, storedModule.load), Regions: each(s.Regions, storedRegion.load), Listings: each(s.Listings, loadListing),
	}, nil
}

// check holds a process to what every reader of an input promises the walker.
func (s storedProcess) check() error {
	if !slices.IsSortedFunc(s.Regions, func(a, b storedRegion) int { return cmp.Compare(a.Start, b.Start) }) ||
		slices.ContainsFunc(s.Regions, func(r storedRegion) bool { return r.End < r.Start }) {
		return errors.New("its regions do not ascend")
	}
	if backtrace.Source(s.Source).Capabilities().WholeProcess && s.Memory == "" {
		return errors.New("it is of a core, and names no memory")
	}
	for _, m := range s.Modules {
		if !slices.IsSortedFunc(m.Mappings, func(a, b storedMapping) int { return cmp.Compare(a.Start, b.Start) }) ||
			slices.ContainsFunc(m.Mappings, func(mapping storedMapping) bool { return mapping.End < mapping.Start }) {
			return fmt.Errorf("the mappings of %q do not ascend", m.Path)
		}
	}
	for _, t := range s.Threads {
		if t.Pasted != nil && countExceptions(t.Pasted.Exceptions) > maxExceptions {
			return fmt.Errorf("an exception has more than the limit of %d inner ones", maxExceptions)
		}
	}
	return nil
}

func storeEvent(e backtrace.Event) storedEvent {
	return storedEvent{
		Kind: string(e.Kind), storedOrigin: storedOrigin(e.Origin), Fatal: e.Fatal, Subject: e.Subject, Detail: e.Detail,
		Logged: e.Logged, Followed: e.Followed, File: e.File, FileLine: e.FileLine, Signal: e.Signal, Status: e.Status,
	}
}

func (s storedEvent) load() backtrace.Event {
	return backtrace.Event{
		Kind: backtrace.EventKind(s.Kind), Origin: backtrace.Origin(s.storedOrigin), Fatal: s.Fatal, Subject: s.Subject, Detail: s.Detail,
		Logged: s.Logged, Followed: s.Followed, File: s.File, FileLine: s.FileLine, Signal: s.Signal, Status: s.Status,
	}
}

// eventsOf reads the lines that format 1 kept.
func eventsOf(messages []storedMessage) []backtrace.Event {
	var log logline.Log
	for _, message := range messages {
		log.Read(message.Text, backtrace.Origin{Line: message.InputLine})
	}
	return log.Events
}

func storeRegion(r backtrace.Region) storedRegion {
	stored := storedRegion{Start: r.Start, End: r.End}
	for i, allowed := range []bool{r.Read, r.Write, r.Execute} {
		if allowed {
			stored.Access += "rwx"[i : i+1]
		}
	}
	return stored
}

func (s storedRegion) load() backtrace.Region { return memory.Region(s.Start, s.End, s.Access) }

func storeListing(listing backtrace.Listing) []storedInstruction {
	return each(listing, func(i backtrace.ListedInstruction) storedInstruction { return storedInstruction(i) })
}

func loadListing(stored []storedInstruction) backtrace.Listing {
	return each(stored, func(s storedInstruction) backtrace.ListedInstruction { return backtrace.ListedInstruction(s) })
}

func storeModule(m *backtrace.Module) storedModule {
	return storedModule{
		Path: m.Path, Base: m.Base, ID: m.ID, Deleted: m.Deleted,
		Mappings: each(m.Mappings, func(mapping backtrace.Mapping) storedMapping {
			return storedMapping{Start: mapping.Start, End: mapping.End, FileOffset: mapping.FileOffset}
		}),
	}
}

func (s storedModule) load() *backtrace.Module {
	return &backtrace.Module{
		Path: s.Path, Base: s.Base, ID: s.ID, Deleted: s.Deleted,
		Mappings: each(s.Mappings, func(s storedMapping) backtrace.Mapping {
			return backtrace.Mapping{Range: backtrace.Range{Start: s.Start, End: s.End}, FileOffset: s.FileOffset}
		}),
	}
}

func storeThread(t *backtrace.Thread, arch backtrace.Arch) storedThread {
	stored := storedThread{
		ID: t.ID, Name: t.Name, Crashed: t.Crashed, WaitsForChild: t.WaitsForChild,
		Signal: (*storedSignal)(t.Signal), Registers: map[string]address{},
	}
	for r, value := range t.Registers.All() {
		if name := arch.RegisterName(r); name != "" {
			stored.Registers[name] = value
		}
	}
	if s := t.Pasted; s != nil {
		stored.Pasted = &storedStack{
			Dialect: string(s.Dialect), storedOrigin: storedOrigin(s.Origin), Occurrences: s.Occurrences, Break: string(s.Break), Notes: s.Notes,
			FirstTime: s.FirstTime, Logged: s.Logged, LoggedAsFatal: s.LoggedAsFatal, Followed: s.Followed, Runtime: string(s.Runtime),
			Frames: each(s.Frames, storeFrame), Garbage: each(s.Garbage, storeFrame),
		}
		stored.Pasted.Exceptions = storeExceptions(s.Exception)
	}
	return stored
}

func (s storedThread) load(arch backtrace.Arch) *backtrace.Thread {
	thread := &backtrace.Thread{ID: s.ID, Name: s.Name, Crashed: s.Crashed, WaitsForChild: s.WaitsForChild, Signal: (*backtrace.Signal)(s.Signal)}
	for name, value := range s.Registers {
		if r, known := arch.RegisterNamed(name); known && arch.RegisterName(r) == name {
			thread.Registers.Set(r, value)
		}
	}
	if p := s.Pasted; p != nil {
		thread.Pasted = &backtrace.PastedStack{
			Dialect: backtrace.Source(p.Dialect), Origin: backtrace.Origin(p.storedOrigin), Occurrences: p.Occurrences, Break: backtrace.Break(p.Break), Notes: p.Notes,
			FirstTime: p.FirstTime, Logged: p.Logged, LoggedAsFatal: p.LoggedAsFatal, Followed: p.Followed, Runtime: backtrace.RuntimeName(p.Runtime),
			Frames: each(p.Frames, storedFrame.load), Garbage: each(p.Garbage, storedFrame.load),
		}
		thread.Pasted.Exception = loadExceptions(p.Exceptions)
	}
	return thread
}

func storeExceptions(e *backtrace.Exception) (chain []storedException) {
	for ; e != nil; e = e.Inner {
		chain = append(chain, storedException{Type: e.Type, Message: e.Message, Frames: each(e.Frames, storeFrame), Others: each(e.Others, storeExceptions), Omitted: e.Omitted})
	}
	return chain
}

func loadExceptions(chain []storedException) (outermost *backtrace.Exception) {
	for _, e := range slices.Backward(chain) {
		outermost = &backtrace.Exception{Type: e.Type, Message: e.Message, Frames: each(e.Frames, storedFrame.load), Inner: outermost, Others: each(e.Others, loadExceptions), Omitted: e.Omitted}
	}
	return outermost
}

// countExceptions counts an empty chain as too many, since it would load as nil.
func countExceptions(chain []storedException) int {
	count := len(chain)
	for _, e := range chain {
		for _, other := range e.Others {
			count += cmp.Or(countExceptions(other), maxExceptions)
		}
	}
	return count
}

func storeFrame(f backtrace.Frame) storedFrame {
	return storedFrame{
		Kind: string(f.Kind), PC: f.PC, SP: f.SP,
		Function: f.Function, Parameters: f.Parameters, FunctionOffset: f.FunctionOffset,
		Arguments: each(f.Arguments, func(a backtrace.Argument) storedArgument { return storedArgument(a) }),
		Module:    f.Module, ModuleID: f.ModuleID, ModuleOffset: f.ModuleOffset,
		File: f.File, Line: f.Line, ILOffset: f.ILOffset, Token: f.Token, Inlined: f.Inlined, Interrupted: f.Interrupted,
		Blamed: f.Blamed, Repeats: f.Repeats, Notes: f.Notes, Unreadable: f.Unreadable, InputLine: f.InputLine, Info: (*storedFrameInfo)(f.Info),
	}
}

func (s storedFrame) load() backtrace.Frame {
	return backtrace.Frame{
		Kind: backtrace.FrameKind(s.Kind), PC: s.PC, SP: s.SP,
		Function: s.Function, Parameters: s.Parameters, FunctionOffset: s.FunctionOffset,
		Arguments: each(s.Arguments, func(a storedArgument) backtrace.Argument { return backtrace.Argument(a) }),
		Module:    s.Module, ModuleID: s.ModuleID, ModuleOffset: s.ModuleOffset,
		File: s.File, Line: s.Line, ILOffset: s.ILOffset, Token: s.Token, Inlined: s.Inlined, Interrupted: s.Interrupted,
		Blamed: s.Blamed, Repeats: s.Repeats, Notes: s.Notes, Unreadable: s.Unreadable, InputLine: s.InputLine, Info: (*backtrace.FrameInfo)(s.Info),
	}
}
