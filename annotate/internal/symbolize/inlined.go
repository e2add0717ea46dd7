package symbolize

import (
	"slices"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/internal/unwind"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/managed"
)

// call is a site and what it does. Which managed methods were inlined at a site is told by both.
type call struct {
	site   *unwind.Site
	pc     backtrace.PC
	callee managed.Callee
}

// placesOfFrame is placesAt with the inlined managed methods.
func (y *Symbolizer) placesOfFrame(walk *unwind.Walk, i int, options Options) []callstack.Place {
	frame := walk.Frames[i]
	if !frame.IsManaged() {
		return y.placesAt(frame.Site)
	}
	c, thrown := call{frame.Site, frame.PC, managed.Callee{Bystander: !options.Exception}}, options.thrown
	var forwarded []*managed.Transition
	if i > 0 && walk.Frames[i-1].IsManaged() && y.placesAt(walk.Frames[i-1].Site)[0].Funclet == "" {
		c.callee.Code, forwarded = walk.Frames[i-1].Code, walk.Frames[i-1].Transitions
		c.callee.Adjacent = !frame.AfterGap && !frame.FoundBy.Inferred() && len(frame.Transitions) == 0
	}
	c.callee.Record(frame.Transitions, forwarded)
	c.callee.Faulted = frame.PC.Interrupted() && frame.Signal != nil && slices.Contains([]string{"SIGSEGV", "SIGBUS", "SIGFPE"}, frame.Signal.Name)
	if thrown != nil && len(thrown.Trace) > 0 && frame.Code.Contains(thrown.Trace[0].Address()) {
		if first := y.callInTrace(thrown, 0, y.SiteAt(thrown.Trace[0])); first.pc.Address() == frame.PC.Address() {
			c.callee.Thrown, c.callee.Faulted = first.callee.Thrown, c.callee.Faulted || first.callee.Faulted && frame.PC.Interrupted()
		}
	}
	return y.placesOfCall(c)
}

// placesInTrace is placesOfFrame for an entry of an exception's trace.
func (y *Symbolizer) placesInTrace(e *managed.Exception, i int, s *unwind.Site) []callstack.Place {
	if !s.IsManaged() || s.Code.Kind == managed.NativeAOTCode {
		return y.placesAt(s)
	}
	return y.placesOfCall(y.callInTrace(e, i, s))
}

func (y *Symbolizer) callInTrace(e *managed.Exception, i int, s *unwind.Site) call {
	if !s.IsManaged() {
		return call{site: s, pc: s.PC}
	}
	var inner *managed.Code
	if i > 0 {
		inner = y.SiteAt(e.Trace[i-1]).Code
	}
	pc, callee := s.Code.Traced(e, i, inner)
	return call{s, pc, callee}
}

func (y *Symbolizer) placesOfCall(c call) []callstack.Place {
	return y.calls.Get(c, func() []callstack.Place {
		plain, inlining := y.placesAt(c.site), c.site.Code.Inlining(c.pc, c.callee)
		if len(inlining.Inlined) == 0 && inlining.Source == nil && !inlining.AfterMissing {
			return plain
		}
		own := plain[0]
		var places []callstack.Place
		for _, m := range inlining.Inlined {
			place := callstack.Place{PC: own.PC, At: own.At, Interrupted: own.Interrupted, Code: own.Code, Inlined: true, FromIL: m.Inferred, AfterMissing: m.AfterMissing}
			places = append(places, inMethod(place, &m.Position))
		}
		if own.AfterMissing = inlining.AfterMissing; inlining.Source != nil {
			setSource(&own, *inlining.Source)
		}
		return append(places, own)
	})
}

func setSource(place *callstack.Place, source managed.Source) {
	place.ILOffset, place.File, place.Line, place.Document = source.ILOffset, source.File, source.Line, source.Document
}
