package clr

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/names"
)

// Exception is a managed exception.
type Exception struct {
	// Type is the zero value when it cannot be named.
	Type names.Type
	// Message is what the exception's Message property would return, as far as that can be told.
	Message string
	// Inner is the first inner exception. Others are the rest of an AggregateException's, and Omitted counts
	// those that could not be read, or are past the limit.
	Inner   *Exception
	Others  []*Exception
	Omitted int
	// Trace has the frames that the exception has passed, innermost first.
	Trace []TraceElement
}

// TraceElement is a frame of an exception's trace.
type TraceElement struct {
	// IP lies inside the instruction that threw or called, so it is looked up as it is. It may be 0.
	IP         backtrace.Address
	MethodDesc backtrace.Address
}

const (
	// maxExceptions bounds an exception with all its inner ones, and maxTraceLength the frames kept of a trace.
	maxExceptions  = 64
	maxTraceLength = 4096
)

// Exception reads an exception object. Parts that are absent or damaged are left out.
func (r *Runtime) Exception(object backtrace.Address) (*Exception, error) {
	if err := cmp.Or(r.unusable, r.refused[exceptions]); err != nil {
		return nil, err
	}
	return (&exceptionReader{r, map[backtrace.Address]bool{}, maxExceptions}).read(object)
}

type exceptionReader struct {
	*Runtime
	// outer has the exceptions that hold the one being read.
	outer  map[backtrace.Address]bool
	budget int
}

func (r *exceptionReader) read(object backtrace.Address) (*Exception, error) {
	if r.outer[object] || r.budget == 0 {
		return nil, fmt.Errorf("exceptions are nested in a circle, or are more than %d", maxExceptions)
	}
	t, base, err := r.exceptionAt(object)
	if err != nil {
		return nil, err
	}
	r.outer[object], r.budget = true, r.budget-1
	defer delete(r.outer, object)
	// The layout serves where the dump lacks CoreLib's metadata.
	reference := func(name string, offset int64) backtrace.Address {
		return r.peek(cmp.Or(base.field(name), object.Add(offset)), 0)
	}
	e := &Exception{Trace: r.readTrace(reference("_stackTrace", r.layout["Exception._stackTrace"]))}
	e.Type, _ = r.Type(t.address)
	e.Inner, _ = r.read(reference("_innerException", r.layout["Exception._innerException"]))

	list := r.as(object, "System.AggregateException").reference("_innerExceptions", "m_innerExceptions")
	list = cmp.Or(r.as(list, "System.Collections.ObjectModel.ReadOnlyCollection`1").reference("list"), list) // before .NET 6
	if all := r.elements(list, maxExceptions); len(all) > 1 {
		for _, element := range all[1:] {
			if other, err := r.read(element); err == nil {
				e.Others = append(e.Others, other)
			}
		}
		e.Omitted = max(int(min(r.reader().u32(list, r.word), math.MaxInt32))-1-len(e.Others), 0)
	}
	e.Message = r.message(object, reference("_message", r.layout["Exception._message"]), e)
	return e, nil
}

// IsException reports whether an object derives from System.Exception.
func (r *Runtime) IsException(object backtrace.Address) bool {
	if r.unusable != nil {
		return false
	}
	_, _, err := r.exceptionAt(object)
	return err == nil
}

// exceptionAt checks that an object derives from System.Exception, and returns its own class and itself as that one.
func (r *Runtime) exceptionAt(object backtrace.Address) (*methodTable, instance, error) {
	t, err := r.tableOfObject(object)
	if err != nil {
		return nil, instance{}, err
	}
	base, err := r.belowObject(t)
	if err != nil {
		return nil, instance{}, err
	}
	// Without CoreLib's metadata there is only the size: the class has more than a dozen fields.
	const leastWords = 14
	name, err := r.Type(base.address)
	if err == nil && name.FullName() != "System.Exception" || int64(base.baseSize) < leastWords*r.word || t.flags&hasComponents != 0 {
		return nil, instance{}, DamageError{"exception", object}
	}
	return t, instance{r, object, base}, nil
}

// belowObject returns the ancestor of a class whose own base is System.Object.
func (r *Runtime) belowObject(t *methodTable) (*methodTable, error) {
	for range maxAncestors {
		if t.parent == 0 {
			return nil, errors.New("the object is a plain System.Object")
		}
		parent, err := r.methodTable(t.parent)
		if err != nil || parent.parent == 0 {
			return t, err
		}
		t = parent
	}
	return nil, fmt.Errorf("a class has more than %d bases", maxAncestors)
}

// readTrace reads the array of bytes in which an exception gathers its frames.
func (r *Runtime) readTrace(array backtrace.Address) (trace []TraceElement) {
	componentSize := func() int64 {
		if t, err := r.tableOfObject(array); err == nil && t.isArray() {
			return int64(t.flags & 0xffff)
		}
		return 0
	}
	if componentSize() == r.word { // from .NET 9, first among the objects that keep dynamic methods alive
		array = r.peek(array, 2*r.word)
	}
	if componentSize() != 1 {
		return nil
	}
	l, in := r.layout, r.reader()
	header, size := l["StackTraceArrayHeader.!"], l["StackTraceElement.!"]
	bytes, count := int64(in.u32(array, r.word)), int64(in.u32(array, 2*r.word))
	if header+count*size > bytes {
		return nil
	}
	for i := range min(count, maxTraceLength) {
		element := array.Add(2*r.word + header + i*size)
		ip, method := in.word(element, l["StackTraceElement.Ip"]), in.word(element, l["StackTraceElement.MethodDesc"])
		if in.err != nil {
			break
		}
		if r.arch == backtrace.ARM {
			ip &^= thumbBit
		}
		trace = append(trace, TraceElement{ip, method})
	}
	return trace
}
