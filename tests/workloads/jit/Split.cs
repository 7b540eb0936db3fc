// Usage: dotnet Split.dll SECONDS
// Heavy does three times the work of Light, and both do it in Spin, which needs no frame.
using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;

static class Split {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Spin(int n) {
        int x = 0;
        for (int i = 0; i < n; i++) x = x * 31 + i;
        return x;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Heavy(int n) => Spin(n) + Spin(n) + Spin(n);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Light(int n) => Spin(n) + 1;

    static void Main(string[] arguments) {
        Console.WriteLine("ready");
        var self = Process.GetCurrentProcess();
        while (self.UserProcessorTime.TotalSeconds < int.Parse(arguments[0])) {
            for (int i = 0; i < 20; i++) {
                Heavy(3000000);
                Light(3000000);
            }
        }
        System.Threading.Thread.Sleep(300);
    }
}
