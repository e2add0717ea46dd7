package images_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/source/images"
	"github.com/stackstitch/stackstitch/internal/testkit"
	"github.com/stackstitch/stackstitch/internal/testkit/dumps"
)

// crasher faults inside libc.
const crasher = `#include <stdio.h>
int counter = 1;
int main(int argc, char **argv) { return puts((char *)(long)(argc + counter + 14)); }`

func run(t *testing.T, folder, tool string, arguments ...string) {
	t.Helper()
	command := exec.Command(testkit.Tool(t, tool), arguments...)
	command.Dir = folder
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// build compiles crasher to the file "app" of a new folder.
func build(t *testing.T, compiler string, flags ...string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	folder := t.TempDir()
	write(t, filepath.Join(folder, "app.c"), []byte(crasher))
	run(t, folder, compiler, append([]string{"-g", "-Wl,--build-id", "-o", "app", "app.c"}, flags...)...)
	return folder
}

// checkCrash wants the program and libc found, and the code at the pc to be readable.
func checkCrash(t *testing.T, process *backtrace.Process, finder *images.Finder, faultsIn string) {
	t.Helper()
	assert.Equal(t, "SIGSEGV", process.Signal.Name)
	require.True(t, process.Threads[0].Crashed)
	pc, _ := process.Threads[0].Registers.Get(process.Arch.PC())
	for a, name := range map[backtrace.Address]string{process.Entry: "app", pc: faultsIn} {
		m := memory.IndexModules(process.Modules).At(a)
		require.NotNil(t, m, name)
		assert.Equal(t, name, m.Name())
		image := finder.Image(m)
		assert.Contains(t, []backtrace.ImageStatus{backtrace.Verified, backtrace.Unverified}, image.Status, image.Reason)
		assert.Greater(t, len(m.Mappings), 1)
		offset, _ := m.FileOffset(a)
		want, err := os.ReadFile(image.Path)
		require.NoError(t, err)
		assert.Equal(t, string(want[offset:][:16]), known(images.Overlay(process, finder), a, 16))
	}
}

func TestARealGcore(t *testing.T) {
	folder := build(t, "gcc")
	run(t, folder, "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "run", "-ex", "gcore dump", "./app")
	process := dumps.Open(t, filepath.Join(folder, "dump"))
	assert.Equal(t, backtrace.GDBCore, process.Source)
	assert.Equal(t, backtrace.Address(16), *process.Signal.Address)
	checkCrash(t, process, newFinder(t, process, images.Options{}), "libc.so.6")
}

func TestRealQEMUCores(t *testing.T) {
	for name, test := range map[string]struct{ qemu, triple, flag, faultsIn string }{
		"arm":        {"qemu-arm", "arm-linux-gnueabihf", "-pie", "libc.so.6"},
		"arm static": {"qemu-arm", "arm-linux-gnueabihf", "-static", "app"},
		"arm64":      {"qemu-aarch64", "aarch64-linux-gnu", "-no-pie", "libc.so.6"},
		"x86":        {"qemu-i386", "i686-linux-gnu", "-pie", "libc.so.6"},
	} {
		t.Run(name, func(t *testing.T) {
			folder, root := build(t, test.triple+"-gcc", test.flag), "/usr/"+test.triple
			// The limit lets qemu write the guest's core, and keeps small the one of qemu itself that follows.
			command := exec.Command("sh", "-c", `ulimit -c 8192 && exec "$@"`, "sh", testkit.Tool(t, test.qemu),
				"-s", "65536", "-L", root, "-E", "LD_LIBRARY_PATH="+root+"/lib", "./app")
			command.Dir = folder
			output, _ := command.CombinedOutput()
			cores, _ := filepath.Glob(filepath.Join(folder, "qemu_app_*.core"))
			if len(cores) == 0 {
				t.Skipf("qemu wrote no core: %s", output)
			}
			process := dumps.Open(t, cores[0])
			assert.Equal(t, backtrace.QEMUCore, process.Source)
			checkCrash(t, process, newFinder(t, process, images.Options{Sysroot: root, Paths: []string{folder, root + "/lib"}}), test.faultsIn)
		})
	}
}

// split returns a stripped program, its debug file, and how the one asks for the other.
func split(t *testing.T, flags ...string) (program, debug []byte, want backtrace.Companion) {
	t.Helper()
	folder := build(t, "gcc", flags...)
	run(t, folder, "objcopy", "--only-keep-debug", "app", "app.sym")
	run(t, folder, "objcopy", "--strip-all", "--add-gnu-debuglink=app.sym", "app")
	program, debug = contents(t, filepath.Join(folder, "app")), contents(t, filepath.Join(folder, "app.sym"))
	image, err := elffile.Open(bytes.NewReader(program))
	require.NoError(t, err)
	name, crc := image.DebugFile().Name, image.DebugFile().CRC
	return program, debug, backtrace.Companion{Kind: backtrace.DebugFile, Name: name, ID: image.BuildID(), CRC: crc}
}

func TestDebugFiles(t *testing.T) {
	program, debug, want := split(t)
	_, other, _ := split(t, "-O2")
	find := func(want backtrace.Companion, path string, data []byte) []byte {
		root := t.TempDir()
		write(t, filepath.Join(root, "sysroot/opt/app"), program)
		write(t, filepath.Join(root, path), data)
		m := &backtrace.Module{Path: "/opt/app"}
		options := images.Options{Sysroot: filepath.Join(root, "sysroot"), Paths: []string{filepath.Join(root, "images")}}
		return all(t, newFinder(t, &backtrace.Process{Modules: []*backtrace.Module{m}}, options).Companion(m, want))
	}
	byID := ".build-id/" + want.ID[:2] + "/" + want.ID[2:] + ".debug"
	for _, path := range []string{
		"sysroot/usr/lib/debug/" + byID, "sysroot/opt/app.sym", "sysroot/opt/.debug/app.sym", "sysroot/usr/lib/debug/opt/app.sym",
		"sysroot/opt/app.dbg", "images/deep/app.sym", "images/app.dbg", "images/" + byID,
	} {
		assert.True(t, slices.Equal(debug, find(want, path, debug)), path)
		assert.Empty(t, find(want, path, other), path)
	}
	assert.Empty(t, find(want, "images/app.dbg", program), "the image is not its own debug file")
	want.ID = ""
	assert.NotEmpty(t, find(want, "sysroot/opt/app.sym", debug))
	assert.Empty(t, find(want, "sysroot/opt/app.sym", other))
}

func TestADebugFileIsNotTakenForItsImage(t *testing.T) {
	program, debug, want := split(t)
	root := t.TempDir()
	write(t, filepath.Join(root, "a/app"), debug)
	write(t, filepath.Join(root, "b/app"), program)
	image := findPasted(t, &backtrace.Module{Path: "app", ID: want.ID}, images.Options{Paths: []string{root}})
	assert.Equal(t, filepath.Join(root, "b/app"), image.Path)
}

func TestALibraryIsFoundByItsSoname(t *testing.T) {
	folder := build(t, "gcc", "-shared", "-fPIC", "-Wl,-soname,libapp.so.1")
	require.NoError(t, os.Rename(filepath.Join(folder, "app"), filepath.Join(folder, "libapp-1.2.so")))
	options := images.Options{Paths: []string{folder}}
	assert.Equal(t, backtrace.Unverified, findPasted(t, &backtrace.Module{Path: "libapp.so.1"}, options).Status)
	assert.Equal(t, backtrace.Missing, findPasted(t, &backtrace.Module{Path: "libapp.so.2"}, options).Status)
}
