package clr

import (
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
)

// The classes in which a suspended async method's state machine is kept, and the others that are read.
const (
	taskBox     = "System.Runtime.CompilerServices.AsyncTaskMethodBuilder`1+AsyncStateMachineBox`1"
	debugBox    = "System.Runtime.CompilerServices.AsyncTaskMethodBuilder`1+DebugFinalizableAsyncStateMachineBox`1"
	pooledBox   = "System.Runtime.CompilerServices.PoolingAsyncValueTaskMethodBuilder`1+StateMachineBox`1"
	pooledBase  = "System.Runtime.CompilerServices.PoolingAsyncValueTaskMethodBuilder`1+StateMachineBox"
	runtimeTask = "System.Runtime.CompilerServices.AsyncHelpers+RuntimeAsyncTask`1"
	taskAwait   = "System.Runtime.CompilerServices.RuntimeAsyncTaskContinuation"
	blockedWait = "System.Threading.Tasks.Task+SetOnInvokeMres"
)

// Await is the place where an async method is suspended. Packs store it.
type Await struct {
	// Module and Machine give the type of the state machine.
	Module  backtrace.Address `json:"module"`
	Machine uint32            `json:"machine"`
	// State is the number of the await. It is negative while the method runs, or after it has yielded a value.
	State int32 `json:"state"`
	// IP is set in place of the others where the runtime, and not the compiler, made the method suspend.
	IP backtrace.Address `json:"ip,omitempty"`
}

// Awaited is the kind of thing that an async method waits for.
type Awaited uint8

// The kinds. Packs store their numbers.
const (
	AwaitsUnknown Awaited = iota
	// AwaitsTask is a task that runs no code, and that some other code has to complete.
	AwaitsTask
	// AwaitsWork is code that is queued or running.
	AwaitsWork
	AwaitsTimer
	// AwaitsForever is a delay without an end.
	AwaitsForever
	AwaitsSemaphore
	AwaitsChannel
	AwaitsIO
)

// asyncMethod is a call of an async method that has left the stack at least once, and has not ended.
type asyncMethod struct {
	Await
	// outer are the calls that await this one with no task between, as those that the runtime suspends do.
	outer []Await
	box   backtrace.Address
	// machine is the state machine, as if it were an object.
	machine instance
}

// asyncReader reads async methods and what continues them.
type asyncReader struct {
	*Runtime
	// classes has each type by the names of the classes that it derives from. A heap has many objects of few types.
	classes map[backtrace.Address]map[string]*methodTable
	// machines has the last argument of each type of box.
	machines map[*methodTable]*methodTable
}

func (r *Runtime) asyncReader() *asyncReader {
	return &asyncReader{r, map[backtrace.Address]map[string]*methodTable{}, map[*methodTable]*methodTable{}}
}

// isBox needs no assembly but the one that defines the type.
func (r *Runtime) isBox(t *methodTable) bool {
	if m, err := r.Module(t.module); err != nil || m.Name != coreLib || !t.isInstantiation() {
		return false
	}
	return slices.Contains([]string{taskBox, debugBox, pooledBox, runtimeTask}, r.definitionName(t))
}

func (r *Runtime) definitionName(t *methodTable) string {
	assembly, err := r.Assembly(t.module)
	if err != nil || t.isArray() {
		return ""
	}
	name, _ := assembly.Type(metadata.TypeDef.Token(t.row))
	return name.FullName()
}

// as is Runtime.as, with less work for each object.
func (r *asyncReader) as(object backtrace.Address, class string) instance {
	t, err := r.tableOfObject(object)
	if err != nil {
		return instance{Runtime: r.Runtime}
	}
	if r.classes[t.address] == nil {
		classes := map[string]*methodTable{}
		for ancestor, n := t, 0; err == nil && n < maxAncestors; n++ {
			classes[r.definitionName(ancestor)] = ancestor
			ancestor, err = r.methodTable(ancestor.parent)
		}
		r.classes[t.address] = classes
	}
	return instance{r.Runtime, object, r.classes[t.address][class]}
}

// lastArgument returns the last generic argument of a type, or nil.
func (r *Runtime) lastArgument(t *methodTable) *methodTable {
	arguments, err := r.typeArguments(t)
	if err != nil {
		return nil
	}
	last, _ := r.methodTable(arguments[len(arguments)-1])
	return last
}

// method reads a box. It fails for any other object, and for the box of a method that has ended.
func (r *asyncReader) method(object backtrace.Address) (m asyncMethod, ok bool) {
	if r.as(object, runtimeTask).class != nil {
		awaits := r.continuations(r.as(object, TaskClass).reference("m_stateObject"))
		if len(awaits) == 0 || r.isCompleted(object) {
			return m, false
		}
		return asyncMethod{Await: awaits[0], outer: awaits[1:], box: object, machine: instance{Runtime: r.Runtime}}, true
	}
	box := r.as(object, taskBox)
	isPooled := box.class == nil
	if isPooled {
		box = r.as(object, pooledBox)
	}
	if box.class == nil || !isPooled && r.isCompleted(object) {
		return m, false
	}
	t, isKnown := r.machines[box.class]
	if !isKnown {
		t = r.lastArgument(box.class)
		r.machines[box.class] = t
	}
	field := box.field("StateMachine")
	if t == nil || field == 0 {
		return m, false
	}
	m.box, m.machine = object, instance{r.Runtime, field.Add(-r.word), t}
	if t.flags&valueMask != valueCategory { // as in a debug build, and for an iterator
		m.machine.address = r.peek(field, 0)
		if m.machine.class, _ = r.tableOfObject(m.machine.address); m.machine.class == nil {
			return m, false
		}
	}
	// A box that is back in its pool has been cleared.
	if isPooled && m.machine.reference("<>t__builder") != object {
		return m, false
	}
	const ended = -2
	in := r.reader()
	m.Await = Await{Module: m.machine.class.module, Machine: m.machine.class.row, State: int32(in.u32(m.machine.field("<>1__state", "$State"), 0))}
	return m, in.err == nil && m.State != ended
}

// continuations reads the chain in which .NET 11 keeps suspended calls, innermost first. The links that the runtime
// adds for itself have no address.
func (r *Runtime) continuations(link backtrace.Address) (awaits []Await) {
	l := r.layout
	for n := 0; link != 0 && n < maxAsyncDepth && r.isExact("AsyncResumeInfo.DiagnosticIP"); n++ {
		if ip := r.peek(r.peek(link, l["ContinuationObject.ResumeInfo"]), l["AsyncResumeInfo.DiagnosticIP"]); ip != 0 {
			awaits = append(awaits, Await{IP: ip})
		}
		link = r.peek(link, l["ContinuationObject.Next"])
	}
	return awaits
}

func (r *asyncReader) isCompleted(task backtrace.Address) bool {
	return r.reader().u32(r.as(task, TaskClass).field("m_stateFlags"), 0)&taskEnded != 0
}

// continuationOf returns what is to run when a method ends, or when an iterator has its next value.
func (r *asyncReader) continuationOf(m asyncMethod) backtrace.Address {
	source := m.machine.field("<>v__promiseOfValueOrEnd")
	if source == 0 {
		source = r.as(m.box, pooledBase).field("_valueTaskSource")
	}
	if source == 0 {
		return r.as(m.box, TaskClass).reference("m_continuationObject")
	}
	// A ManualResetValueTaskSourceCore starts with a callback and its argument.
	return r.peek(source, r.word)
}

// waiters are what a method's end will resume.
type waiters struct {
	boxes []backtrace.Address
	// blocked is set when a thread waits for it.
	blocked bool
}

const (
	// maxWrappers bounds the objects between a method and one that awaits it, and maxWaiters those that await one task.
	maxWrappers = 16
	maxWaiters  = 1 << 20
)

// wrappers are the classes that pass a completion on, and the field that has what follows.
var wrappers = []struct{ class, field string }{
	{TaskClass, "m_continuationObject"}, // WhenAll, WhenAny, Unwrap, WaitAsync, AsTask
	{"System.Delegate", "_target"},
	{taskAwait, "RuntimeAsyncTask"},
	{"System.Threading.Tasks.AwaitTaskContinuation", "m_action"},
	{"System.Threading.Tasks.ContinueWithTaskContinuation", "m_task"},
	{"System.Runtime.CompilerServices.AsyncMethodBuilderCore+ContinuationWrapper", "_continuation"},
}

// addWaiters follows a continuation to the async methods that it resumes. budget counts the objects that may be read.
func (r *asyncReader) addWaiters(to *waiters, object backtrace.Address, depth int, budget *int) {
	if *budget--; object == 0 || depth > maxWrappers || *budget < 0 {
		return
	}
	if r.as(object, taskBox).class != nil || r.as(object, pooledBox).class != nil || r.as(object, runtimeTask).class != nil {
		to.boxes = append(to.boxes, object)
		return
	}
	if r.as(object, blockedWait).class != nil {
		to.blocked = true
		return
	}
	if list := r.as(object, "System.Collections.Generic.List`1"); list.class != nil {
		for _, item := range r.elements(list.reference("_items"), int(min(r.reader().u32(list.field("_size"), 0), maxWaiters))) {
			r.addWaiters(to, item, depth+1, budget)
		}
		return
	}
	for _, wrapper := range wrappers {
		if o := r.as(object, wrapper.class); o.class != nil {
			r.addWaiters(to, o.reference(wrapper.field), depth+1, budget)
			return
		}
	}
}

// awaitedBy returns the object that a suspended method waits for, or 0. The state machine has a field for each type
// of awaiter, which starts with that object and is cleared when the method goes on.
func (r *asyncReader) awaitedBy(m asyncMethod) backtrace.Address {
	if m.IP != 0 {
		return r.as(r.as(m.box, TaskClass).reference("m_stateObject"), taskAwait).reference("Task")
	}
	for _, name := range awaiterFields {
		if field := m.machine.field(name); r.isPointer(field) {
			if _, err := r.tableOfObject(r.peek(field, 0)); err == nil {
				return r.peek(field, 0)
			}
		}
	}
	return 0
}

var awaiterFields = strings.Fields("<>u__1 <>u__2 <>u__3 <>u__4 <>u__5 <>u__6 <>u__7 <>u__8 <>u__9 <>u__10 <>u__11 <>u__12")

// kindOfAwaited goes by the type of the object, and for .NET's own methods by whose they are.
func (r *asyncReader) kindOfAwaited(m asyncMethod) Awaited {
	object := r.awaitedBy(m)
	t, err := r.tableOfObject(object)
	if err != nil {
		return AwaitsUnknown
	}
	class, _ := r.Type(t.address)
	var method names.Type
	if m.machine.class != nil {
		method, _ = r.Type(m.machine.class.address)
	}
	within := func(prefixes ...string) bool {
		return slices.ContainsFunc([]names.Type{class, method}, func(t names.Type) bool { return anyof.HasPrefix(t.FullName(), prefixes...) })
	}
	task, delay := r.as(object, TaskClass), r.as(object, "System.Threading.Tasks.Task+DelayPromise")
	switch {
	case r.isBox(t) || task.reference("m_action") != 0 || r.isCompleted(object):
		return AwaitsWork
	case delay.field("_timer") != 0 && delay.reference("_timer") == 0:
		return AwaitsForever
	case delay.class != nil || within("System.Threading.PeriodicTimer"):
		return AwaitsTimer
	case within("System.Threading.SemaphoreSlim"):
		return AwaitsSemaphore
	case within("System.Threading.Channels.", "System.Threading.Tasks.Dataflow."):
		return AwaitsChannel
	case within("System.Net.", "System.IO.", "Microsoft.Win32.SafeHandles.", "Microsoft.AspNetCore.Server."):
		return AwaitsIO
	case class.FullName() == TaskClass || class.FullName() == TaskClass+"`1":
		return AwaitsTask
	}
	return AwaitsUnknown
}
