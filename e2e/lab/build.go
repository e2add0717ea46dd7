//go:build e2e && linux

package lab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/internal/testkit"
)

// runtimeConfig lets one build run on every runtime, with or without ICU.
const runtimeConfig = `{"runtimeOptions": {
  "rollForward": "LatestMajor",
  "framework": {"name": "Microsoft.NETCore.App", "version": "3.1.0"},
  "configProperties": {"System.Globalization.Invariant": true}
}}`

// Crasher builds Crasher.cs, and returns the path of Crasher.dll. Its folder is shared: copy it to change it.
func Crasher(t testing.TB) string {
	t.Helper()
	folder := built(t, "Crasher", []string{"Crasher.cs", "Absent.cs", "crashnative.cpp"}, func(folder string) {
		absent := filepath.Join(folder, "Absent.dll")
		Compile(t, Source("Absent.cs"), absent, "-target:library")
		Compile(t, Source("Crasher.cs"), filepath.Join(folder, "Crasher.dll"), "-debug:portable", "-r:"+absent)
		require.NoError(t, os.Remove(absent))
		NativeLibrary(t, "g++", folder)
	})
	return filepath.Join(folder, "Crasher.dll")
}

// Program builds NAME.cs of testdata/crashlab beside libcrashnative.so, and returns the path of NAME.dll.
// Its folder is shared: copy it to change it.
func Program(t testing.TB, name string) string {
	t.Helper()
	folder := built(t, name, []string{name + ".cs", "crashnative.cpp"}, func(folder string) {
		Compile(t, Source(name+".cs"), filepath.Join(folder, name+".dll"), "-debug:portable")
		NativeLibrary(t, "g++", folder)
	})
	return filepath.Join(folder, name+".dll")
}

// built returns a folder that build has filled, for these sources as they are now.
func built(t testing.TB, name string, sources []string, build func(folder string)) string {
	t.Helper()
	digest := sha256.New()
	for _, source := range sources {
		text, err := os.ReadFile(Source(source))
		require.NoError(t, err)
		digest.Write(text)
	}
	return cached(t, fmt.Sprintf("%s-%.6x", name, digest.Sum(nil)), func(folder string) {
		require.NoError(t, os.Mkdir(folder, 0o755))
		build(folder)
	})
}

// Compile compiles a C# file with optimisation, against .NET Core 3.1, so that every runtime can run it.
// The flags are the compiler's.
func Compile(t testing.TB, source, assembly string, flags ...string) {
	t.Helper()
	compileFor(t, Runtime(t, Net3), source, assembly, flags...)
}

func compileFor(t testing.TB, target Dotnet, source, assembly string, flags ...string) {
	t.Helper()
	tools := sdk(t)
	command := []string{
		"env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", tools.Host, only(t, tools.Root, "sdk/*/Roslyn/bincore/csc.dll"),
		"-nologo", "-noconfig", "-nostdlib", "-optimize", "-deterministic", "-unsafe", "-out:" + assembly,
		"-pathmap:" + filepath.Dir(source) + "=/src", "-pathmap:" + filepath.Dir(assembly) + "=/app", source,
	}
	Run(t, slices.Concat(command, references(t, target.Framework, "System.*.dll"), references(t, target.Framework, "Microsoft.Win32.Primitives.dll"), flags)...)
	require.NoError(t, os.WriteFile(strings.TrimSuffix(assembly, ".dll")+".runtimeconfig.json", []byte(runtimeConfig), 0o644))
}

// references returns the compiler's flags for the assemblies that match a pattern.
func references(t testing.TB, folder, pattern string) (flags []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folder, pattern))
	require.NoError(t, err)
	for _, path := range paths {
		flags = append(flags, "-r:"+path)
	}
	return flags
}

// NativeLibrary builds libcrashnative.so in a folder, without frame pointers, so that only its tables can unwind it.
func NativeLibrary(t testing.TB, compiler, folder string, flags ...string) {
	t.Helper()
	Run(t, append([]string{
		testkit.Tool(t, compiler), "-O2", "-g", "-fomit-frame-pointer", "-funwind-tables", "-fvisibility=hidden",
		"-fdebug-prefix-map=" + Source("") + "=/src", "-shared", "-fPIC", "-Wl,--build-id",
		"-o", filepath.Join(folder, "libcrashnative.so"), Source("crashnative.cpp"),
	}, flags...)...)
}

// Profiler builds profiler.cpp, and returns the environment in which a runtime loads it.
func Profiler(t testing.TB) []string {
	t.Helper()
	folder := built(t, "profiler", []string{"profiler.cpp"}, func(folder string) {
		Run(t, testkit.Tool(t, "g++"), "-std=c++20", "-O1", "-shared", "-fPIC", "-o", filepath.Join(folder, "libprofiler.so"), Source("profiler.cpp"))
	})
	return []string{
		"CORECLR_ENABLE_PROFILING=1", "CORECLR_PROFILER={00000000-0000-0000-0000-000000000001}",
		"CORECLR_PROFILER_PATH=" + filepath.Join(folder, "libprofiler.so"),
	}
}
