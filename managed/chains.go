package managed

import (
	"math"
	"slices"
	"strings"

	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
)

const (
	// maxInlineDepth is the JIT's own limit. It seldom inlines more IL than maxInlineSize, unless it is told to.
	maxInlineDepth = 20
	maxInlineSize  = 256
	// rivalWeight is how much heavier than the heaviest that is believed a chain may be, to cast doubt on it.
	rivalWeight = 192
	// maxVisits bounds the methods that one search enters, and maxChains what it finds from one of them.
	maxVisits = 1024
	maxChains = 256
)

// nowhere is the offset of an instruction that is not known.
const nowhere = math.MaxUint32

var wholeMethod = span{0, math.MaxUint32}

// link is an instruction of a method.
type link struct {
	*ilMethod
	offset uint32
	// tail is set for a call whose result is returned at once.
	tail bool
}

// chain leads from a compiled method, through the calls that were inlined, to an instruction that meets a goal.
type chain []link

// weight is how much IL the JIT chose to inline, if the chain is true.
func (c chain) weight() (bytes uint32) {
	for _, l := range c[1:] {
		bytes += l.weight()
	}
	return bytes
}

// weight is 0 where the JIT has no choice. It always takes the tiniest methods.
func (m *ilMethod) weight() uint32 {
	const tinyMethod = 16
	if m.AlwaysInlined || m.size() < tinyMethod {
		return 0
	}
	return m.size()
}

// descent is how far a search has gone from the compiled method.
type descent struct {
	depth  int
	weight uint32
}

// visit is what a search found in a method, which it reached with some weight.
type visit struct {
	chains []chain
	weight uint32
}

// scope is a method as one that may have been inlined. With the JIT's record, node is its place in that.
type scope struct {
	*ilMethod
	node int
}

// search finds the chains to a goal.
type search struct {
	goal
	// devirtualised lets a virtual call lead into the overrides that can be found.
	devirtualised bool
	code          *Code
	// tree is the JIT's record, or nil. With one, only the calls that it lists are entered.
	tree *inlineTree
	// believed is the most weight of a chain that may be shown.
	believed uint32
	visited  map[scope]visit
	visits   int
	// opaque is set once a call was met that may lead anywhere, and exhausted at a limit.
	opaque, exhausted bool
}

func (c *Code) newSearch(g goal, tree *inlineTree) *search {
	return &search{goal: g, code: c, tree: tree, visited: map[scope]visit{}}
}

// from returns the chains that start in a part of a method.
func (s *search) from(in scope, part span, way descent) (chains []chain) {
	body := in.body()
	first, _ := body.Index(part.start)
	for i := first; i < len(body) && body[i].Offset < part.end && !s.exhausted; i++ {
		here := link{in.ilMethod, body[i].Offset, i+1 < len(body) && body[i+1].Opcode == il.Ret}
		if s.isMetBy(in.ilMethod, i) {
			chains = append(chains, chain{here})
		}
		for _, inlinee := range s.inlinees(in, i) {
			for _, rest := range s.through(inlinee, way) {
				chains = append(chains, append(chain{here}, rest...))
			}
		}
		s.exhausted = s.exhausted || len(chains) > maxChains
	}
	return chains
}

func (s *search) through(inlinee scope, way descent) []chain {
	if way.depth++; s.tree == nil {
		way.weight += inlinee.weight()
	}
	if way.depth > maxInlineDepth || way.weight > s.believed+rivalWeight {
		return nil
	}
	if earlier, entered := s.visited[inlinee]; entered && earlier.weight <= way.weight {
		return earlier.chains
	}
	if s.visits++; s.visits > maxVisits {
		s.exhausted = true
		return nil
	}
	s.visited[inlinee] = visit{weight: way.weight} // which ends a recursion
	chains := s.from(inlinee, wholeMethod, way)
	s.visited[inlinee] = visit{chains, way.weight}
	return chains
}

// isVirtualCall reports whether an instruction leaves the choice of the method to the type of an object.
func isVirtualCall(body il.Body, i int) bool {
	return body[i].Opcode == il.Callvirt || i > 0 && body[i-1].Opcode == il.Constrained
}

// inlinees returns what may have been inlined for an instruction.
func (s *search) inlinees(in scope, i int) (inlinees []scope) {
	body := in.body()
	if body[i].Callee == 0 {
		return nil
	}
	if s.tree != nil {
		return s.tree.inlinedAt(in.node, body[i].Offset)
	}
	ref := in.callee(body[i].Callee)
	if ref != nil && !s.mayEnter(ref) {
		s.opaque = s.opaque || s.code.Kind == JITCode && isVirtualCall(body, i)
		return nil
	}
	var candidates []*ilMethod
	switch m := s.resolve(ref); {
	case m == nil:
		s.opaque = s.opaque || ref == nil || ref.Owner != 0
	case m.overridable && isVirtualCall(body, i):
		if s.opaque = true; s.devirtualised {
			candidates = s.overridesOf(m, in.ilMethod)
		}
	default:
		candidates = []*ilMethod{m}
		s.opaque = s.opaque || m.isDelegateCall() || m.Body != 0 && len(m.body()) == 0
	}
	for _, m := range candidates {
		if s.mayInline(m) {
			inlinees = append(inlinees, scope{ilMethod: m})
		}
	}
	return inlinees
}

func (s *search) resolve(ref *reference) *ilMethod {
	if ref == nil {
		return nil
	}
	return s.code.runtime.resolve(ref)
}

// mayEnter saves opening the assemblies that cannot hold a part of the chain.
func (s *search) mayEnter(ref *reference) bool {
	if s.code.Kind == ReadyToRunCode && s.code.holder == s.code.method().assembly.module && !s.code.isOfOneBuild() {
		return ref.home() == "" // it must survive an update of any other
	}
	// The base class library calls nothing else by name.
	isNamed := s.method != nil && !s.method.Virtual && (s.dispatch == fixed || s.kind == callsNative)
	return !isNamed || s.devirtualised || s.method.isOfBaseLibrary() || !isBaseLibrary(ref.home())
}

func isBaseLibrary(name string) bool {
	return strings.HasPrefix(name, "System.") || name == "netstandard" || name == "mscorlib"
}

func (m *ilMethod) isOfBaseLibrary() bool {
	return m.reference != nil && isBaseLibrary(m.assembly.name)
}

// isOfOneBuild reports whether ReadyToRun code was compiled together with other assemblies, which it may then inline.
func (c *Code) isOfOneBuild() bool {
	image, err := c.method().assembly.code()
	return err != nil || image.IsComposite()
}

func (s *search) mayInline(m *ilMethod) bool {
	if m.NeverInlined || m.Body == 0 || m.PInvoke {
		return false
	}
	// A method that only throws is left as a call. Of handlers, .NET 10 is the first to inline any: a finally.
	const firstWithFinally = 10
	body, core := m.body(), s.code.runtime.core
	if !body.Has(il.Ret) || body.Has(il.Leave, il.LeaveS) && (!body.Has(il.Endfinally) || core != nil && core.Version().Major < firstWithFinally) {
		return false
	}
	return m.AlwaysInlined || m.size() < maxInlineSize
}

// overridesOf looks in the assemblies that the chain is known to touch.
func (s *search) overridesOf(m, caller *ilMethod) (overrides []*ilMethod) {
	homes := []*assembly{m.assembly, s.code.method().assembly}
	for _, other := range []*ilMethod{caller, s.method} {
		if other != nil && other.reference != nil {
			homes = append(homes, other.assembly)
		}
	}
	for i, home := range homes {
		if home != nil && !slices.Contains(homes[:i], home) {
			overrides = append(overrides, home.overrides(m.reference)...)
		}
	}
	return overrides
}

func (ref *reference) mayBeDelegateCall() bool {
	return ref != nil && ref.Name == "Invoke" && ref.HasThis
}

func (m *ilMethod) isDelegateCall() bool {
	return m.mayBeDelegateCall() && m.Body == 0 && !m.overridable
}

// isMetBy reports whether an instruction, compiled as it is written, may do what the frame is doing.
func (s *search) isMetBy(m *ilMethod, i int) bool {
	body := m.body()
	switch in := body[i]; {
	case s.kind == faults:
		return in.Opcode.MayFault()
	case s.kind == throws && in.Opcode == il.Throw && i > 0 && body[i-1].Opcode == il.Newobj:
		made := m.callee(body[i-1].Callee)
		name, _, _ := strings.Cut(s.thrown, "[")
		return made == nil || made.name().Owner.FullName() == name
	case s.kind == throws:
		return in.Opcode == il.Throw || in.Opcode == il.Rethrow
	case in.Opcode == il.Calli:
		return s.kind == calls && s.dispatch != fixed || s.kind == callsNative && s.method == nil
	case in.Callee == 0:
		return false
	default:
		ref := m.callee(in.Callee)
		return ref != nil && s.mayBeCalledBy(ref, isVirtualCall(body, i))
	}
}

func (s *search) mayBeCalledBy(ref *reference, virtually bool) bool {
	// What is not looked up may be anything that its name allows. Most stacks call through a delegate or an interface of
	// the base class library, which is not worth opening for that.
	is := func(test func(*ilMethod) bool) bool {
		if s.code.Kind == ReadyToRunCode && !s.mayEnter(ref) || s.dispatch != fixed && isBaseLibrary(ref.home()) {
			return true
		}
		m := s.resolve(ref)
		return m == nil || test(m)
	}
	target := s.method
	switch {
	case target == nil && s.kind == callsNative:
		return !ref.HasThis && (ref.Method.Table() == metadata.MethodDef || !isBaseLibrary(ref.home())) && is(func(m *ilMethod) bool { return m.PInvoke })
	case target != nil && ref.is(target.reference):
		// Shared generic code looks its callee up.
		return s.dispatch != computed || target.Virtual && virtually || ref.Instantiated
	case !virtually || s.kind == callsNative:
		return false
	case ref.mayBeDelegateCall() && s.mayBeDelegateOf(ref) && is((*ilMethod).isDelegateCall):
		return true
	}
	return target != nil && (target.Virtual || !target.HasThis) && plainName(target.Name) == ref.Name && target.hasParametersOf(ref, true) &&
		is(func(m *ilMethod) bool { return m.overridable })
}

// mayBeDelegateOf reports whether the goal's method fits a delegate's Invoke. A delegate may supply the first
// argument, or take the object as one. The JIT only guesses at plain instance methods.
func (s *search) mayBeDelegateOf(invoke *reference) bool {
	switch target := s.method; {
	case target == nil:
		return true
	case s.dispatch == fixed:
		return s.code.Kind == JITCode && target.HasThis && target.Name != ".ctor" && target.hasParametersOf(invoke, true)
	case target.HasThis:
		return target.Parameters == invoke.Parameters || target.Parameters+1 == invoke.Parameters
	default:
		return target.Parameters == invoke.Parameters || target.Parameters-1 == invoke.Parameters
	}
}
