package clr

import (
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/debuginfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Inlining returns what the JIT recorded of the methods that it inlined into some code, or nil.
func (r *Runtime) Inlining(jit *JIT) *debuginfo.Rich {
	if jit.DebugInfo == 0 {
		return nil
	}
	rich, _ := debuginfo.RichFromJIT(memory.ReaderAt(r.memory, jit.DebugInfo), 0, r.major, r.arch) // the IL may still tell
	if rich == nil || rich.Tree[0].MethodDesc != jit.MethodDesc {
		return nil
	}
	return rich
}

// MethodOfSlot returns the MethodDesc of the precode whose target is kept at an address, or 0.
func (r *Runtime) MethodOfSlot(slot backtrace.Address) backtrace.Address {
	if r.Err() != nil || r.major < firstPrecodeData {
		return 0
	}
	if s, _ := r.sectionAt(slot); s.End == 0 || s.heap != 0 || s.module != 0 {
		return 0
	}
	if _, err := r.methodDesc(r.peek(slot, r.word)); err != nil {
		return 0
	}
	return r.peek(slot, r.word)
}

// maxEmitted bounds the IL of a dynamic method, and its tokens.
const maxEmitted = 1 << 16

// Emitted is the IL of a dynamic method, as far as it passes control on.
type Emitted struct {
	Body il.Body
	// Callees has the MethodDesc for each token of a call that could be followed.
	Callees map[metadata.Token]backtrace.Address
}

// emittedCall is an instruction, as a pack stores it.
type emittedCall struct {
	Offset uint32         `json:"offset"`
	Opcode il.Opcode      `json:"opcode"`
	Token  metadata.Token `json:"token,omitempty"`
}

// Emitted reads a dynamic method's IL from the managed objects that made it. It is empty where the dump lacks them.
func (r *Runtime) Emitted(methodDesc backtrace.Address) Emitted {
	// The runtime's resolver follows the name. It has a vtable, the MethodDesc, and soon after a handle to the managed resolver.
	native := r.peek(methodDesc, r.layout["DynamicMethodDesc.MethodName"]+r.word)
	if r.Err() != nil || r.peek(native, r.word) != methodDesc {
		return Emitted{}
	}
	var resolver instance
	r.nearest(2*r.word, 1, func(offset int64) bool {
		resolver = r.as(r.peek(r.peek(native, offset), 0), "System.Reflection.Emit.DynamicResolver")
		return resolver.class != nil
	})
	if resolver.class == nil {
		return Emitted{}
	}
	scope := r.as(resolver.reference("m_scope"), "System.Reflection.Emit.DynamicScope")
	tokens := r.as(scope.reference("m_tokens"), "System.Collections.Generic.List`1").reference("_items")
	if tokens == 0 {
		return Emitted{}
	}
	emitted := Emitted{Callees: map[metadata.Token]backtrace.Address{}}
	for _, call := range r.emittedCalls(resolver.reference("m_code")) {
		emitted.Body = append(emitted.Body, il.Instruction{Offset: call.Offset, Opcode: call.Opcode, Callee: call.Token})
		if row := call.Token.Row(); row != 0 && row < r.reader().u32(tokens, r.word) {
			emitted.Callees[call.Token] = r.methodOfHandle(r.peek(tokens, (2+int64(row))*r.word))
		}
	}
	return emitted
}

// emittedCalls decodes an array of IL, and drops its operands, which may be data of the process.
func (r *Runtime) emittedCalls(array backtrace.Address) []emittedCall {
	size := r.reader().u32(array, r.word)
	if size == 0 || size > maxEmitted {
		return nil
	}
	return memory.Answer(r.memory, memory.Question{Kind: "emitted calls", At: array}, func(m backtrace.Memory) (calls []emittedCall) {
		code := make([]byte, size)
		if m.Read(array.Add(2*r.word), code) < len(code) {
			return nil
		}
		method, _ := il.Decode(code) // what is damaged has no calls
		for i, in := range method.Body {
			// What follows a call tells whether it is in tail position, and what precedes a throw tells its type.
			if in.Callee != 0 || in.Opcode == il.Calli || in.Opcode == il.Constrained || in.Opcode == il.Throw || in.Opcode == il.Rethrow ||
				in.Opcode.MayFault() || i > 0 && method.Body[i-1].Callee != 0 {
				calls = append(calls, emittedCall{in.Offset, in.Opcode, in.Callee})
			}
		}
		return calls
	})
}

// methodOfHandle returns the MethodDesc that an entry of a dynamic method's tokens stands for, or 0.
func (r *Runtime) methodOfHandle(entry backtrace.Address) backtrace.Address {
	// A RuntimeMethodHandle holds nothing but a reference, so it reads the same boxed and as a field.
	info := r.as(entry, "System.RuntimeMethodHandle").reference("m_value")
	if info == 0 {
		info = r.as(entry, "System.Reflection.Emit.GenericMethodInfo").reference("m_methodHandle")
	}
	for name, object := range r.classesOf(info) {
		switch name {
		case "System.Reflection.RuntimeMethodInfo", "System.Reflection.RuntimeConstructorInfo":
			return object.reference("m_handle")
		case "System.RuntimeMethodInfoStub":
			return object.reference("m_value")
		}
	}
	return 0
}
