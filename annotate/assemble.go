package annotate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/classify"
	"github.com/stackstitch/stackstitch/annotate/internal/explain"
	"github.com/stackstitch/stackstitch/annotate/internal/signature"
	"github.com/stackstitch/stackstitch/annotate/internal/symbolize"
	"github.com/stackstitch/stackstitch/annotate/internal/triage"
	"github.com/stackstitch/stackstitch/annotate/internal/unwind"
	"github.com/stackstitch/stackstitch/annotate/internal/values"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/mask"
	"github.com/stackstitch/stackstitch/internal/version"
)

// report walks, explains and assembles.
func (o *opened) report(ctx context.Context, options Options) (*report.Report, error) {
	evidence := triage.Evidence{Input: o.crash, CutShort: o.cutShort}
	var ahead sync.WaitGroup
	var symbolizers []*symbolize.Symbolizer
	for _, process := range o.crash.Processes {
		if process.Source.Capabilities().WholeProcess {
			ahead.Go(func() { symbolize.NameAhead(ctx, process, o.sources[process].Symbols) })
		}
		y := symbolize.New(unwind.New(process, o.sources[process]))
		symbolizers, evidence.Targets = append(symbolizers, y), append(evidence.Targets, y.Target)
	}
	var err error
	evidence.Stacks, err = stacksOf(ctx, symbolizers, options.GC, options.Values)
	if ahead.Wait(); err != nil {
		return nil, err
	}
	if o.fetcher != nil {
		evidence.Fetched, evidence.FetchFailures = true, o.fetcher.Failures()
	}
	classify.Stacks(evidence.Stacks, options.InApp)
	evidence.HeapSource = heapSource(ctx, symbolizers, options)
	evidence.Values = &values.Reader{Masking: options.masking(mask.Credentials)}
	fail := triage.Examine(evidence)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	explanation := explain.Failure(fail)

	made := &report.Report{
		Schema: report.Schema, Tool: version.Tool,
		Verdict: explanation.Verdict, Runtime: fail.Runtime, Signal: fail.ReportedSignal(), Signature: signature.Of(fail),
		Modules: modulesOf(fail.Modules), Threads: make([]report.Thread, 0, len(evidence.Stacks)), Findings: explanation.Findings,
	}
	made.Blame, made.PID, made.Dump = fail.Arrow, fail.PID, fail.Dump
	made.Heap, made.AsyncStacks = heapOf(fail.Heap), asyncStacksOf(fail)
	if made.Time = fail.Time; fail.Crash != nil && fail.Crash.Times > 1 {
		made.FirstTime = fail.Crash.First
	}
	for _, process := range o.crash.Processes {
		made.Arch, made.PID, made.Command = cmp.Or(made.Arch, process.Arch), cmp.Or(made.PID, process.PID), cmp.Or(made.Command, process.Command)
		if process.Source != "" && !slices.Contains(made.Sources, process.Source) {
			made.Sources = append(made.Sources, process.Source)
		}
	}
	for _, stack := range evidence.Stacks {
		made.Threads = append(made.Threads, threadOf(stack, options.GC))
	}
	for _, i := range fail.Logged {
		made.Threads[i].Aside = report.Logged
	}
	for _, crash := range fail.Crashes {
		for _, i := range crash.Stacks {
			if crash != fail.Crash {
				made.Threads[i].Aside = report.OtherCrash
			}
		}
	}
	if fail.Thread != callstack.None {
		failed := &made.Threads[fail.Thread]
		failed.Crashed, failed.Aside, failed.Exception = fail.ShownAsCrashed, "", exceptionOf(fail.Shown)
		for _, victim := range fail.Victims {
			failed.Frames[victim].Interrupted = true
		}
	}
	addWaits(made, fail)
	if err := addVariables(ctx, made, fail, options); err != nil {
		return nil, err
	}
	o.addSource(made, fail, options)
	if options.Thread != 0 {
		return made, keepThread(made, options.Thread)
	}
	return made, nil
}

func threadOf(stack *callstack.Stack, gc bool) report.Thread {
	source := stack.Thread
	thread := report.Thread{
		ID: source.ID, Name: cmp.Or(stack.Name, source.Name), Crashed: source.Crashed, End: stack.End, EndReason: stack.EndReason,
		Frames: framesOf(stack.Frames),
	}
	if stack.End == report.Complete && slices.ContainsFunc(stack.Frames, func(f callstack.Frame) bool { return f.AfterGap }) {
		thread.End, thread.EndReason = report.Gap, "The walk reached the thread's start, but frames may be missing where it is marked."
	}
	if stack.Pasted != nil { // in a dump it may long have been handled
		thread.Exception = exceptionOf(stack.Exception)
	}
	for r, value := range source.Registers.All() {
		if name := stack.Target.Process.Arch.RegisterName(r); name != "" {
			if thread.Registers == nil {
				thread.Registers = map[string]backtrace.Address{}
			}
			thread.Registers[name] = value
		}
	}
	if !gc { // its references were listed only to be checked
		for i := range thread.Frames {
			thread.Frames[i].GCRefs = nil
		}
	}
	return thread
}

func exceptionOf(e *callstack.Exception) *report.Exception {
	if e == nil {
		return nil
	}
	reported := &report.Exception{Type: e.Type, Message: e.Message, Frames: framesOf(e.Frames), Inner: exceptionOf(e.Inner)}
	for _, other := range e.Others {
		reported.Others = append(reported.Others, exceptionOf(other))
	}
	return reported
}

func framesOf(frames []callstack.Frame) []report.Frame {
	reported := make([]report.Frame, len(frames))
	for i := range frames {
		f := &frames[i]
		reported[i] = report.Frame{
			PC: f.PC, SP: f.SP, Kind: f.Kind, FoundBy: f.FoundBy, Inlined: f.Inlined, AfterGap: f.AfterGap, Interrupted: f.Interrupted,
			Function: f.Function, Parameters: f.Parameters, Display: f.Display, FunctionOffset: f.FunctionOffset,
			Module: f.Module, ModuleOffset: f.ModuleOffset, File: f.File, Line: f.Line, SourceURL: f.Document.Link(f.Line),
			Code: string(f.Code), Token: f.Token, ILOffset: f.ILOffset, Funclet: f.Funclet, TryRegions: f.TryRegions, GCRefs: f.GCRefs,
			Stub: f.Stub, NoCFI: f.NoCFI, Transitions: f.Transitions, Repeats: f.Repeats, Notes: f.Notes, Unreadable: f.Unreadable,
			Arguments: f.Arguments, Owner: owners[f.Owner], Role: roleOf(f.Class), AfterMissing: f.AfterMissing,
		}
		if f.FromIL {
			reported[i].FoundBy = report.ByIL
		}
	}
	return reported
}

var owners = [...]report.Owner{
	callstack.Application: report.Application, callstack.Package: report.Package, callstack.Framework: report.Framework,
	callstack.Runtime: report.DotnetRuntime, callstack.System: report.System,
}

func roleOf(class callstack.Class) report.Role {
	switch {
	case class.Does(callstack.Reporting):
		return report.Reporting
	case class.Does(callstack.StartsUp):
		return report.StartUp
	case class.Does(callstack.Hidden):
		return report.Hidden
	case class.Does(callstack.Awaits):
		return report.Async
	case class.Does(callstack.Waits):
		return report.Waiting
	default:
		return ""
	}
}

func modulesOf(all []callstack.UsedModule) []report.Module {
	var modules []report.Module
	namesakes := map[string][]report.Module{}
	for _, used := range all {
		module := report.Module{Name: used.Module.Name(), Base: callstack.BaseOf(used.Module), ID: used.Module.ID, Image: used.Image.Status}
		if used.Module.Path != module.Name {
			module.Path = used.Module.Path
		}
		if module.ID == "" && module.Image == backtrace.Verified {
			module.ID = used.Image.ID
		}
		isSame := func(other report.Module) bool {
			return other.Path == module.Path && other.ID == module.ID &&
				(module.Base == nil || other.Base != nil && *other.Base == *module.Base)
		}
		if !slices.ContainsFunc(namesakes[module.Name], isSame) {
			modules, namesakes[module.Name] = append(modules, module), append(namesakes[module.Name], module)
		}
	}
	return modules
}

// keepThread drops the threads with other ids, and what was found of their frames but for the cause.
func keepThread(made *report.Report, id int) error {
	kept := map[int]int{} // old index to new
	var threads []report.Thread
	var ids []int
	for i, thread := range made.Threads {
		if thread.ID == id {
			kept[i] = len(threads)
			threads = append(threads, thread)
		} else if thread.ID != 0 {
			ids = append(ids, thread.ID)
		}
	}
	if len(threads) == 0 {
		const shown = 20
		return fmt.Errorf("there is no thread %d; the input has %d with an id, beginning with %v", id, len(ids), ids[:min(len(ids), shown)])
	}
	made.Threads, made.OmittedThreads = threads, len(made.Threads)-len(threads)
	if made.Blame != nil {
		if index, isKept := kept[made.Blame.Thread]; isKept {
			made.Blame.Thread = index
		} else {
			made.Blame = nil
		}
	}
	findings := made.Findings[:0]
	for _, finding := range made.Findings {
		finding.Threads = nil
		if finding.Thread != nil {
			if index, isKept := kept[*finding.Thread]; isKept {
				finding.Thread = &index
			} else if finding.Thread, finding.Frame = nil, nil; !finding.Code.IsCause() {
				continue
			}
		}
		findings = append(findings, finding)
	}
	made.Findings = findings
	return nil
}
