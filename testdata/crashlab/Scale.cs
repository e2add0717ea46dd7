// Crasher's "threads" crash at any size: `dotnet Scale.dll THREADS DEPTH HEAP_MEGABYTES`.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Scale
{
    static class Program
    {
        [DllImport("crashnative")] static extern void check_invariant(int value);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Descend(int depth, CountdownEvent started, object gate)
        {
            if (depth > 0) return Descend(depth - 1, started, gate) + 1;
            started.Signal();
            lock (gate) return 0;
        }

        static void Main(string[] args)
        {
            int threads = int.Parse(args[0]), depth = int.Parse(args[1]), megabytes = int.Parse(args[2]);
            var heap = new List<byte[]>();
            while (heap.Count < megabytes) heap.Add(new byte[1 << 20]);
            var gate = new object();
            var started = new CountdownEvent(threads);
            lock (gate)
            {
                for (int i = 0; i < threads; i++)
                    new Thread(() => Descend(depth, started, gate), 256 * 1024) { IsBackground = true }.Start();
                started.Wait();
                Thread.Sleep(1000);
                check_invariant(3);
            }
            GC.KeepAlive(heap);
        }
    }
}
