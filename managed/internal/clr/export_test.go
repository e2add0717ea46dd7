package clr

import (
	"reflect"

	"github.com/stackstitch/stackstitch/backtrace"
)

// The corpus tests need package images, which imports this one, so they stand outside and look in through these.

func (r *Runtime) SearchForHeader(a backtrace.Address) *JIT { return r.searchForHeader(a) }

func (r *Runtime) InferMajor() int { return r.inferMajor() }

func (r *Runtime) InRuntime(a backtrace.Address) bool { return r.image.extent.Contains(a) }

func (r *Runtime) TypeBySlot(vtable backtrace.Address) FrameType { return r.frameSlots()[vtable] }

// DescriptorAgrees reports whether the descriptor was read, and left the layout as the table has it.
func (r *Runtime) DescriptorAgrees() bool {
	table, _ := layoutOf(r.version.Major, r.arch)
	table.exceptionDescribed, table.moduleEmitted = true, r.layout.moduleEmitted
	return r.table.threadStore != 0 && reflect.DeepEqual(table, r.layout)
}

// Mislead moves the expected places of the fields that are searched for, as another build would move the fields.
func (r *Runtime) Mislead(words int64) {
	l := &r.layout
	for _, offset := range []*int64{
		&l.moduleAssembly, &l.moduleName, &l.moduleTypeMap, &l.imageLayout, &l.importRoot,
		&l.storeHead, &l.threadFrame, &l.threadID, &l.threadThrown,
	} {
		*offset += words * r.word
	}
	l.threadStoreSlot += words
	l.firstFrameSlot += words
}
