/* The native methods of Scenes.java. */
#include <jni.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

static volatile int sink;

__attribute__((constructor)) static void hide_memory(void)
{
    if (getenv("HIDE_MEMORY"))
        prctl(PR_SET_DUMPABLE, 0);
}

__attribute__((noinline)) static jlong churn(jlong x)
{
    for (int i = 0; i < 20000; i++)
        x = (jlong)((unsigned long)x * 31 + (unsigned long)sink);
    return x;
}

JNIEXPORT jlong JNICALL Java_Scenes_crossOver(JNIEnv *env, jclass scenes, jlong x)
{
    jmethodID come_back = (*env)->GetStaticMethodID(env, scenes, "comeBack", "(J)J");
    return (*env)->CallStaticLongMethod(env, scenes, come_back, churn(x)) + 1;
}

/* Nothing between here and the kernel saves rbp, by which an interpreted caller is found. */
JNIEXPORT void JNICALL Java_Scenes_sleepNatively(JNIEnv *env, jclass scenes)
{
    static const struct timespec hour = {3600, 0};
    for (long result;;)
        __asm__ volatile("syscall" : "=a"(result) : "a"(35), "D"(&hour), "S"(0) : "rcx", "r11");
}
