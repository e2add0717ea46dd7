// A .NET program to be single-stepped. It warms up, stops itself with SIGTRAP, and then goes round a mix of
// compiled, precompiled and native code, with the stubs between them.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;

namespace Walkway
{
    interface IShape { int Area(); }
    class Square : IShape { public int Area() => 4; }
    class Circle : IShape { public int Area() => 3; }
    class Line : IShape { public int Area() => 0; }

    class Node
    {
        public Node Next;
        public virtual int Length() => 1 + (Next == null ? 0 : Next.Length());
    }

    static unsafe class Program
    {
        const MethodImplOptions NoInline = MethodImplOptions.NoInlining;
        const int SigTrap = 5;

        delegate int Comparer(int* a, int* b);

        [DllImport("libc")] static extern int raise(int signal);
        [DllImport("libc")] static extern void qsort(int* items, IntPtr count, IntPtr size, Comparer compare);

        static readonly Comparer ascending = (a, b) => *a - *b;
        static readonly IShape[] shapes = { new Square(), new Circle(), new Line() };
        static readonly Dictionary<string, object> table = new Dictionary<string, object>();
        static readonly object[] slots = new Node[4];
        static int sink;

        [MethodImpl(NoInline)] static int Fib(int n) => n < 2 ? n : Fib(n - 1) + Fib(n - 2);

        [MethodImpl(NoInline)] static T[] Pair<T>(T item) => new[] { item, item };

        [MethodImpl(NoInline)]
        static void SortNatively(int round)
        {
            int* items = stackalloc int[3 + round % 2];
            for (int i = 0; i < 3; i++) items[i] = round * 7919 % (i + 5);
            qsort(items, (IntPtr)3, (IntPtr)4, ascending);
        }

        [MethodImpl(NoInline)]
        static void Guarded()
        {
            try { lock (table) sink += Fib(3); }
            finally { sink += Fib(2); }
        }

        // Its loop is long enough to be replaced on the stack while it is unoptimised.
        [MethodImpl(NoInline)]
        static int Count(int limit, bool stop)
        {
            int sum = 0;
            for (int i = 0; i < limit; i++)
            {
                if (stop && i == limit - 20) raise(SigTrap);
                sum += i % 3;
            }
            return sum;
        }

        [MethodImpl(NoInline)]
        static void Round(int round)
        {
            foreach (IShape shape in shapes) sink += shape.Area();
            slots[round % 4] = new Node { Next = new Node() };
            sink += ((Node)slots[round % 4]).Length();
            string key = new StringBuilder("key").Append(round % 8).ToString();
            table[key] = Pair(key);
            sink += int.Parse(key.Substring(3)) + (round / 7m).ToString().Length;
            Array.Sort(new[] { key, "b", "a" }, string.CompareOrdinal);
            SortNatively(round);
            Guarded();
        }

        static void Main()
        {
            raise(0);
            for (int round = 0; round < 200; round++) Round(round);
            Count(100000, false);
            Count(100000, true);
            // Precompiled code that has not run yet goes through delay-load thunks and the prestub.
            sink += BitConverter.ToString(new byte[] { 1 }).Length;
            for (int round = 0; ; round++) Round(round);
        }
    }
}
