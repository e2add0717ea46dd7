package clr

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/process/variable"
)

// An override does what a class's Message property does to that of its base class, which is "" if none was stored.
type override func(o instance, e *Exception, base string) string

// overrideOf returns that of one of the framework's classes, or nil.
func overrideOf(class string) override {
	switch class {
	case "System.ArgumentException":
		return appending(" (Parameter '%s')", "_paramName")
	case "System.ArgumentOutOfRangeException":
		return appending("\nActual value was %s.", "_actualValue")
	case "System.ObjectDisposedException":
		return appending("\nObject name: '%s'.", "_objectName")
	case "System.Globalization.CultureNotFoundException":
		return appending("\n%s is an invalid culture identifier.", "_invalidCultureName")
	case "System.Net.Internals.SocketExceptionFactory+ExtendedSocketException", "System.Net.Sockets.SocketExceptionFactory+ExtendedSocketException":
		return appending(" %s", "_endPoint")
	case "System.AggregateException":
		return aggregateMessage
	case "System.IO.FileNotFoundException", "System.IO.FileLoadException", "System.BadImageFormatException":
		return loadMessage
	case "System.TypeLoadException":
		return typeLoadMessage
	case "System.MissingMemberException", "System.MissingMethodException", "System.MissingFieldException":
		return missingMessage(strings.TrimSuffix(strings.TrimPrefix(class, "System.Missing"), "Exception"))
	default:
		return nil
	}
}

// message makes an exception's message from the string that it stores. Its inner exceptions have theirs already.
func (r *Runtime) message(object, stored backtrace.Address, e *Exception) string {
	var classes []instance
	var overrides []override
	// plain says that no class is known to have a Message of its own, and that all could be read.
	plain := false
	for name, o := range r.classesOf(object) {
		if name == "System.Exception" {
			plain = len(overrides) == 0
			break
		}
		if known := overrideOf(name); known != nil {
			classes, overrides = append(classes, o), append(overrides, known)
		} else if name == "" || o.declares("get_Message") {
			classes, overrides = append(classes, o), append(overrides, ownMessage)
		}
	}
	// The runtime makes some exceptions of its own beforehand, without a constructor, and does not print this for them.
	if plain && stored == 0 && !slices.Contains(preallocated, e.Type.FullName()) && r.isNull(r.as(object, "System.Exception").field("_message")) {
		return "Exception of type '" + e.Type.RuntimeName() + "' was thrown."
	}
	message := r.Text(stored)
	if stored != 0 && !r.isString(stored) {
		return "" // the dump lacks it, and what is added to it would pass for the whole
	}
	for i, o := range slices.Backward(classes) {
		message = overrides[i](o, e, message)
	}
	if runes := []rune(message); len(runes) > maxTextLength {
		return string(runes[:maxTextLength]) + "…"
	}
	return message
}

var preallocated = []string{"System.ExecutionEngineException", "System.OutOfMemoryException", "System.StackOverflowException"}

func (r *Runtime) isNull(field backtrace.Address) bool {
	in := r.reader()
	return in.word(field, 0) == 0 && in.err == nil
}

// declares reports whether the class has a method of a name, or may have.
func (o instance) declares(method string) bool {
	assembly, err := o.Assembly(o.class.module)
	if err != nil {
		return true
	}
	found, err := assembly.MethodsNamed(metadata.TypeDef.Token(o.class.row), method)
	return len(found) > 0 || err != nil
}

// ownMessage stands in for an override that is not known. Many return a field of this name, as JsonException's does.
func ownMessage(o instance, _ *Exception, base string) string {
	return cmp.Or(o.text("_message"), base)
}

func appending(format, field string) override {
	return func(o instance, _ *Exception, base string) string {
		if value := o.simpleValue(o.reference(field)); value != "" {
			return base + fmt.Sprintf(format, value)
		}
		return base
	}
}

func aggregateMessage(_ instance, e *Exception, base string) string {
	for _, inner := range append([]*Exception{e.Inner}, e.Others...) {
		if inner != nil {
			base += " (" + inner.Message + ")"
		}
	}
	if e.Omitted > 0 {
		base += " …"
	}
	return base
}

// loadMessage is for an exception of the runtime's loader, whose message is made when it is first asked for.
func loadMessage(o instance, _ *Exception, base string) string {
	const fileNotFound = 0x80070002
	file := o.text("<FileName>k__BackingField", "_fileName")
	if base != "" || file == "" {
		return base
	}
	message := "Could not load file or assembly '" + file + "'."
	if o.reader().u32(o.as(o.address, "System.Exception").field("_HResult"), 0) == fileNotFound {
		message += " The system cannot find the file specified.\n"
	}
	return message
}

// typeLoadMessage is likewise. The runtime has many wordings, of which this is the commonest and the plainest.
func typeLoadMessage(o instance, _ *Exception, base string) string {
	if class := o.text("_className"); base == "" && class != "" {
		return "Could not load type '" + class + "' from assembly '" + o.text("_assemblyName") + "'."
	}
	return base
}

func missingMessage(kind string) override {
	return func(o instance, _ *Exception, base string) string {
		member := o.as(o.address, "System.MissingMemberException")
		if class := member.text("ClassName"); class != "" {
			return kind + " '" + class + "." + member.text("MemberName") + "' not found."
		}
		return base
	}
}

// simpleValue returns what ToString gives for a string, a boxed primitive or an IPEndPoint, and otherwise "".
func (r *Runtime) simpleValue(object backtrace.Address) string {
	const plainFrom, plainTo = 1e-4, 1e7 // any other number may be written with an exponent
	in := r.reader()
	bits := func(size int64) uint64 { return in.uint(object.Add(r.word), int(size)) }
	fraction := func(x float64, size int) string {
		if x != 0 && !(math.Abs(x) >= plainFrom && math.Abs(x) < plainTo) {
			return ""
		}
		return strconv.FormatFloat(x, 'f', -1, size)
	}
	name, text := r.Object(object).Type.FullName(), ""
	switch scalar := scalars[strings.TrimPrefix(name, "System.")]; {
	case !strings.HasPrefix(name, "System."):
	case name == "System.String":
		text = r.Text(object)
	case name == "System.Net.IPEndPoint":
		text = r.as(object, name).endPoint()
	case scalar.kind == variable.Bool:
		text = map[bool]string{true: "True", false: "False"}[bits(1) != 0]
	case scalar.kind == variable.Signed:
		unused := 64 - 8*scalar.size
		text = strconv.FormatInt(int64(bits(scalar.size))<<unused>>unused, 10)
	case scalar.kind == variable.Unsigned:
		text = strconv.FormatUint(bits(scalar.size), 10)
	case name == "System.Single":
		text = fraction(float64(math.Float32frombits(uint32(bits(4)))), 32)
	case name == "System.Double":
		text = fraction(math.Float64frombits(bits(8)), 64)
	}
	if in.err != nil {
		return ""
	}
	return text
}

func (o instance) endPoint() string {
	in, ip := o.reader(), o.as(o.reference("_address"), "System.Net.IPAddress")
	var octets []byte
	if groups := in.word(ip.field("_numbers"), 0); groups == 0 {
		octets = binary.LittleEndian.AppendUint32(nil, in.u32(ip.field("_addressOrScopeId"), 0))
	} else {
		for i := range int64(8) {
			octets = binary.BigEndian.AppendUint16(octets, in.u16(groups, 2*o.word+2*i))
		}
	}
	address, _ := netip.AddrFromSlice(octets)
	if port := in.u16(o.field("_port"), 0); in.err == nil {
		return netip.AddrPortFrom(address, port).String()
	}
	return ""
}
