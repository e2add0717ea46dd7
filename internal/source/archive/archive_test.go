package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/source/filesys"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

// tarOf takes "name=text", "name->target" for a symbolic link, "name=>existing" for a hard one, and "name/".
func tarOf(t testing.TB, entries ...string) []byte {
	t.Helper()
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, entry := range entries {
		name, text, _ := strings.Cut(entry, "=")
		header := tar.Header{Name: name, Size: int64(len(text))}
		if existing, isLink := strings.CutPrefix(text, ">"); isLink {
			header, text = tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: existing}, ""
		} else if name, target, isLink := strings.Cut(name, "->"); isLink {
			header = tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		}
		require.NoError(t, w.WriteHeader(&header))
		_, err := io.WriteString(w, text)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return data.Bytes()
}

func openBytes(t testing.TB, data []byte, options Options) (fs.FS, error) {
	r := NewReader(t.Context(), options)
	t.Cleanup(r.Close)
	return r.Open(fstest.MapFS{"archive": {Data: data}}, "archive")
}

// contents has the text of each name that leads to a file.
func contents(files fs.FS) map[string]string {
	all := map[string]string{}
	_ = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, _ error) error {
		if file, err := filesys.Open(files, name); err == nil {
			data, _ := io.ReadAll(io.NewSectionReader(file, 0, min(file.Size(), 1<<20)))
			all[name] = string(data)
		}
		return nil
	})
	return all
}

// saved builds an OCI layout.
type saved fstest.MapFS

func (s saved) blob(data []byte) string {
	sum := sha256.Sum256(data)
	s[fmt.Sprintf("blobs/sha256/%x", sum)] = &fstest.MapFile{Data: data}
	return fmt.Sprintf(`{"digest": "sha256:%x"}`, sum)
}

func (s saved) image(platform string, layers ...[]byte) string {
	var descriptors []string
	for _, layer := range layers {
		descriptors = append(descriptors, s.blob(layer))
	}
	parts := strings.Split(platform+"/", "/")
	config := s.blob(fmt.Appendf(nil, `{"os": %q, "architecture": %q, "variant": %q}`, parts[0], parts[1], parts[2]))
	return s.blob(fmt.Appendf(nil, `{"config": %s, "layers": [%s]}`, config, strings.Join(descriptors, ",")))
}

func indexOf(manifests ...string) []byte {
	return fmt.Appendf(nil, `{"manifests": [%s]}`, strings.Join(manifests, ","))
}

func (s saved) layout(manifests ...string) fstest.MapFS {
	s[ociMarker], s[ociIndex] = &fstest.MapFile{Data: []byte("{}")}, &fstest.MapFile{Data: indexOf(manifests...)}
	return fstest.MapFS(s)
}

func TestLayersAreStacked(t *testing.T) {
	lower := tarOf(t, "usr/lib/a=old", "lib->usr/lib", "kept=>usr/lib/a", "gone=1", "tree/x=1", "emptied/x=1", "file=1", "folder/x=1", "usr/lib/again=old")
	upper := tarOf(t, "usr/", "usr/lib/a=new", "lib/b=b", ".wh.gone", ".wh.tree", "emptied/y=y", "emptied/.wh..wh..opq", "file/", "file/z=z",
		"folder=f", "usr/lib/again=new", "usr/lib/.wh.again", "absolute->/lib/b", "usr/.wh...")
	want := map[string]string{
		"usr/lib/a": "new", "usr/lib/b": "b", "usr/lib/again": "new", "kept": "old", "emptied/y": "y", "file/z": "z", "folder": "f", "absolute": "b",
	}
	s := saved{}
	oci := s.layout(s.image("linux/amd64", testkit.Gzip(t, lower), tarOf(t), upper))
	a, b, c := strings.Repeat("a", 64), strings.Repeat("b", 64), strings.Repeat("c", 64)
	// Docker links to a layer that comes twice.
	docker := tarOf(t, a+"/layer.tar="+string(lower), b+"/layer.tar="+string(upper), c+"/layer.tar->../"+a+"/layer.tar", c+`.json={"architecture": "amd64"}`,
		fmt.Sprintf(`manifest.json=[{"Config": "%s.json", "Layers": ["%[1]s/layer.tar", "%s/layer.tar"]}]`, c, b))
	nested := fstest.MapFS{}
	for name, file := range oci {
		nested["image/"+name] = file
	}
	for name, data := range map[string][]byte{"OCI": testkit.Tar(t, oci), "in a folder": testkit.Tar(t, nested), "Docker": docker} {
		for _, data := range [][]byte{data, testkit.Gzip(t, data)} {
			cache := t.TempDir()
			for _, options := range []Options{{}, {Cache: cache}, {Cache: cache}} {
				files, err := openBytes(t, data, options)
				require.NoError(t, err, name)
				assert.Equal(t, want, contents(files), name)
			}
		}
	}
	files, err := NewReader(t.Context(), Options{}).Folder(oci)
	require.NoError(t, err)
	assert.Equal(t, want, contents(files))
}

func TestThePlatformIsChosen(t *testing.T) {
	s := saved{}
	manifests := []string{`{"digest": "sha256:00"}`} // a platform that was not pulled
	for _, platform := range []string{"windows/amd64", "linux/amd64", "linux/arm/v6", "linux/arm/v7", "linux/arm64/v8", "unknown/unknown"} {
		manifests = append(manifests, s.image(platform, tarOf(t, "a="+platform)))
	}
	data := testkit.Tar(t, s.layout(s.blob(indexOf(manifests...))))
	for arch, want := range map[backtrace.Arch]string{backtrace.X64: "linux/amd64", backtrace.ARM: "linux/arm/v7", backtrace.ARM64: "linux/arm64/v8"} {
		files, err := openBytes(t, data, Options{Arch: arch})
		require.NoError(t, err)
		assert.Equal(t, want, contents(files)["a"])
	}
	_, err := openBytes(t, data, Options{Arch: backtrace.X86})
	require.ErrorContains(t, err, `no image for linux/386, only "windows/amd64", "linux/amd64"`)
	_, err = openBytes(t, data, Options{})
	require.ErrorContains(t, err, "give --arch")

	s = saved{}
	_, err = openBytes(t, testkit.Tar(t, s.layout(s.image("linux/amd64", tarOf(t, "a=1")), s.image("linux/amd64", tarOf(t, "a=2")))), Options{Arch: backtrace.X64})
	assert.ErrorContains(t, err, "several images for linux/amd64")
}

// counting counts the bytes that are read of a file.
type counting struct {
	io.ReaderAt
	bytes atomic.Int64
}

func (c *counting) ReadAt(p []byte, offset int64) (int, error) {
	c.bytes.Add(int64(len(p)))
	return c.ReaderAt.ReadAt(p, offset)
}

func TestOnlyWhatIsNeededIsRead(t *testing.T) {
	var noise []byte
	for sum := sha256.Sum256(nil); len(noise) < 4<<20; sum = sha256.Sum256(sum[:]) {
		noise = append(noise, sum[:]...)
	}
	plain := tarOf(t, "big=x"+string(noise), "a.so=a", "b.so=b")
	options := Options{Cache: t.TempDir(), Expected: func(name string) bool { return name == "a.so" }}
	read := func(data []byte, name string) int64 {
		source, tree := &counting{ReaderAt: bytes.NewReader(data)}, new(filesys.Tree)
		tree.Add("archive", filesys.Entry{Size: int64(len(data)), Open: func() (io.ReaderAt, error) { return source, nil }})
		r := NewReader(t.Context(), options)
		defer r.Close()
		files, err := r.Open(tree, "archive")
		require.NoError(t, err)
		text, err := fs.ReadFile(files, name)
		require.NoError(t, err)
		assert.Equal(t, name[:1], string(text))
		return source.bytes.Load() / int64(len(noise))
	}
	assert.Zero(t, read(plain, "a.so"), "passes over a plain tar")
	packed := testkit.Gzip(t, plain)
	for i, run := range []struct {
		name   string
		passes int64
	}{{"a.so", 1}, {"a.so", 0}, {"b.so", 1}, {"b.so", 0}} {
		assert.Equal(t, run.passes, read(packed, run.name), "run %d", i)
	}
	kept := contents(os.DirFS(options.Cache))
	assert.Len(t, kept, 3, "two files and the listing")

	for name := range kept {
		require.NoError(t, os.Truncate(filepath.Join(options.Cache, name), 0))
	}
	assert.EqualValues(t, 1, read(packed, "a.so"), "a damaged cache is made again")
}

func TestNamesStayInsideTheArchive(t *testing.T) {
	folder := t.TempDir()
	outside := filepath.Join(folder, "outside")
	require.NoError(t, os.WriteFile(outside, []byte("mine"), 0o600))
	data := tarOf(t, "../../outside=1", "out->"+filepath.ToSlash(outside), "up->../..", "up/b=2", "hard=>../outside")
	files, err := openBytes(t, testkit.Gzip(t, data), Options{Cache: filepath.Join(folder, "cache")})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"outside": "1", "b": "2", "hard": "1"}, contents(files))
	for name, text := range contents(os.DirFS(folder)) {
		assert.True(t, strings.HasPrefix(name, "cache/") || text == "mine", name)
	}
}

func TestACacheThatCannotBeWrittenIsDoneWithout(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	files, err := openBytes(t, testkit.Gzip(t, tarOf(t, "a=1")), Options{Cache: file})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "1"}, contents(files))
}

func TestDamageIsAnError(t *testing.T) {
	plain := tarOf(t, "a="+strings.Repeat("some text ", 1000), "b=2")
	packed := testkit.Gzip(t, plain)
	wrongSum := bytes.Clone(packed)
	wrongSum[len(wrongSum)-6]++
	s := saved{}
	lacking := s.layout(s.image("linux/amd64", plain))
	delete(lacking, fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(plain)))
	for _, test := range []struct {
		want string
		data []byte
	}{
		{"cut short", plain[:5000]}, {"cut short", packed[:len(packed)-12]}, {"damaged", wrongSum}, {"damaged", zipOf(t)[:100]},
		{"neither", testkit.Gzip(t, []byte("text"))}, {"cannot be read", testkit.Tar(t, lacking)}, {"holds no image", testkit.Tar(t, saved{}.layout())},
	} {
		_, err := openBytes(t, test.data, Options{})
		assert.ErrorContains(t, err, test.want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := NewReader(ctx, Options{}).Open(fstest.MapFS{"a": {Data: packed}}, "a")
	assert.ErrorIs(t, err, context.Canceled)
}

func zipOf(t testing.TB) []byte {
	t.Helper()
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	link := &zip.FileHeader{Name: "link"}
	link.SetMode(fs.ModeSymlink)
	for _, header := range []*zip.FileHeader{{Name: "lib/a.dll", Method: zip.Deflate}, {Name: `lib\b.dll`}, link} {
		file, err := w.CreateHeader(header)
		require.NoError(t, err)
		_, err = io.WriteString(file, "lib/a.dll")
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return data.Bytes()
}

func TestZip(t *testing.T) {
	files, err := openBytes(t, zipOf(t), Options{})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"lib/a.dll": "lib/a.dll", "lib/b.dll": "lib/a.dll", "link": "lib/a.dll"}, contents(files))
}

func TestWhatGNUTarWrites(t *testing.T) {
	program, folder, long := testkit.Tool(t, "tar"), t.TempDir(), strings.Repeat("n", 120)
	if version, _ := exec.Command(program, "--version").Output(); !bytes.Contains(version, []byte("GNU")) {
		t.Skip("needs GNU tar")
	}
	sparse, err := os.Create(filepath.Join(folder, long))
	require.NoError(t, err)
	_, err = sparse.WriteAt([]byte("end"), 1<<19)
	require.NoError(t, err)
	require.NoError(t, sparse.Close())
	require.NoError(t, os.WriteFile(filepath.Join(folder, "z"), []byte("z"), 0o600))
	require.NoError(t, os.Link(filepath.Join(folder, "z"), filepath.Join(folder, "hard")))
	for _, flag := range []string{"--format=gnu", "--format=pax", "--gzip", "--xz", "--zstd", "--use-compress-program=lz4"} {
		t.Run(flag, func(t *testing.T) {
			data, err := exec.Command(program, "-cS", flag, "-C", folder, "-f", "-", ".").Output()
			if err != nil {
				t.Skip("needs the compressor")
			}
			files, err := openBytes(t, data, Options{})
			require.NoError(t, err)
			assert.Equal(t, contents(os.DirFS(folder)), contents(files))
		})
	}
}

func FuzzOpen(f *testing.F) {
	s := saved{}
	image := testkit.Tar(f, s.layout(s.image("linux/amd64", tarOf(f, "a/b=1", "c->a"), tarOf(f, "a/.wh.b", "c/d=>a/b"))))
	for _, seed := range [][]byte{tarOf(f, "a/b=1", "c->a", "c/d=>a/b"), image, testkit.Gzip(f, image), zipOf(f)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if files, err := openBytes(t, data, Options{}); err == nil {
			for name := range contents(files) {
				require.NotContains(t, strings.Split(name, "/"), "..")
			}
		}
	})
}

func FuzzListing(f *testing.F) {
	f.Add(appendMembers(nil, []member{{Name: "a", Size: 1, IsLayer: true, Members: []member{{Name: "b", Link: "c", Modified: -1}}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		first := cursor.Over(data)
		encoded := appendMembers(nil, readMembers(first, true))
		if first.Err() == nil {
			require.Equal(t, encoded, appendMembers(nil, readMembers(cursor.Over(encoded), true)))
		}
	})
}
