"""All that a compile, assembler, link, custom command or CMake names or looks for is followed."""

import shutil

import pytest

from adopting import CPU, cmake_lists, cpu_matrix
from building import answer, simple, use_cache
from support import git

FROM_A_HEADER = '#include "value.h"\nextern "C" int answer() { return VALUE; }\n'
FROM_A_MACRO = 'extern "C" int answer() { return VALUE; }\n'


@pytest.fixture(params=["none", "ccache"])
def cached(request, project, tmp_path):
    use_cache(project, request.param, tmp_path)


def rebuilt(project, **env):
    project.archmatrix("build", CPU, **env)
    assert "up to date" in project.archmatrix("build", CPU, **env).text
    return answer(project)


def own_project(project, text, source=FROM_A_MACRO, languages="CXX"):
    cpu_matrix(project, 'test: {run: [["true"]]}')
    project.write("k.cpp", source)
    cmake_lists(project, "add_library(demo SHARED k.cpp)\n" + text, languages=languages)


def generating(project, command):
    """The command's output is the number that the library returns."""
    project.write("wrap.sh", 'echo "#define VALUE $(cat)"')
    own_project(
        project,
        "add_custom_command(OUTPUT value.h WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}"
        f" COMMAND {command} | sh wrap.sh > ${{CMAKE_BINARY_DIR}}/value.h)\n"
        "target_sources(demo PRIVATE value.h)\n"
        "target_include_directories(demo PRIVATE ${CMAKE_BINARY_DIR})",
        FROM_A_HEADER,
    )


# Compiles and links


@pytest.mark.parametrize(
    "embedding",
    [
        r"""asm(".section .rodata\ntable: .incbin \"table.bin\"\n.text");""",
        '#define EMBED(file) asm(".section .rodata\\ntable: .incbin \\"" file "\\"\\n.text");\n'
        'EMBED("table.bin")',
    ],
    ids=["by name", "by a macro"],
)
def test_a_file_that_the_assembler_embeds(project, cached, embedding):
    simple(project, top='cmake: {flags: ["-Wa,-I{root}/data"]}')
    use = (
        'extern "C" { extern char table[] __attribute__((visibility("hidden"))); '
        "int answer() { return *table - 48; } }"
    )
    project.write("src/k.cpp", f"{embedding}\n{use}")
    for value in (1, 2):
        project.write("data/table.bin", str(value))
        assert rebuilt(project) == value


def test_a_file_that_an_assembly_source_embeds(project):
    use = 'extern "C" { extern char table[]; int answer() { return *table - 48; } }'
    more = "target_sources(demo PRIVATE table.s)\ntarget_include_directories(demo PRIVATE data)"
    own_project(project, more, use, languages="CXX ASM")
    project.write("table.s", '.globl table\n.section .rodata\ntable: .incbin "table.bin"\n')
    for value in (1, 2):
        project.write("data/table.bin", str(value))
        assert rebuilt(project) == value


def test_a_file_of_options(project, cached):
    simple(project, top='cmake: {flags: ["@{root}/options.txt"]}')
    project.write("src/k.cpp", FROM_A_MACRO)
    for value in (1, 2):
        project.write("options.txt", f"-DVALUE={value}")
        assert rebuilt(project) == value


@pytest.mark.parametrize("asked_by", ["the project", "a system header"])
@pytest.mark.parametrize("afresh", [False, True], ids=["in its tree", "in a new tree"])
def test_a_header_that_comes_to_a_folder_which_the_compiler_searches_unasked(
    project, cached, tmp_path, asked_by, afresh
):
    system = tmp_path / "system"
    (system / "acme").mkdir(parents=True)
    compiler = project.program("my-g++", f'exec g++ -isystem {system} "$@"')
    simple(project, settings=f"toolchain: {{compiler: {compiler}}}")
    asking = "#if __has_include(<acme/new.h>)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"
    (system / "old.h").write_text(asking)
    project.write(
        "src/k.cpp", (asking if asked_by == "the project" else "#include <old.h>\n") + FROM_A_MACRO
    )
    assert rebuilt(project) == 1
    for change, value in (((system / "acme/new.h").touch, 2), ((system / "acme/new.h").unlink, 1)):
        change()
        if afresh:
            shutil.rmtree(project.root / "build")
        assert rebuilt(project) == value


@pytest.mark.parametrize(
    "refusing", ["", 'case "$*" in *--dependency-file*) echo no --dependency-file; exit 1;; esac']
)
def test_a_library_in_a_folder_which_the_linker_searches_unasked(project, tmp_path, refusing):
    def install(folder, value):
        project.write("v.cpp", f"int value() {{ return {value}; }}")
        project.run("g++", "-c", "-fPIC", "v.cpp")
        project.run("ar", "rc", tmp_path / folder / "libvalue.a", "v.o")

    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
    compiler = project.program(
        "my-g++", f'{refusing}\nexec g++ -L{tmp_path}/first -L{tmp_path}/second "$@"'
    )
    simple(project, settings=f"toolchain: {{compiler: {compiler}}}", kernel="link: [value]")
    project.write("src/k.cpp", 'int value();\nextern "C" int answer() { return value(); }')
    for folder, value in (("second", 1), ("second", 3), ("first", 2)):
        install(folder, value)
        assert rebuilt(project) == value


def test_an_include_after_the_first_megabyte(project):
    simple(project, kernel="include_dirs: [first, second]")
    project.write("src/first/.keep", "")
    project.write("src/second/value.h", "#define VALUE 1\n")
    project.write("src/k.cpp", "// padding\n" * 120_000 + FROM_A_HEADER)
    assert rebuilt(project) == 1
    project.write("src/first/value.h", "#define VALUE 2\n")
    assert rebuilt(project) == 2


@pytest.mark.parametrize("prefixed", [False, True], ids=["alone", "with the user's prefix"])
def test_ccache_keeps_no_object_of_a_source_that_was_saved_between_its_hashing_and_its_compile(
    project, tmp_path, prefixed
):
    use_cache(project, "ccache", tmp_path)
    if prefixed:
        project.env["CCACHE_PREFIX"] = project.program(
            "farm", f'touch {tmp_path}/farmed\nexec "$@"'
        )
    source = project.root / "src/k.cpp"
    saving = f'mkdir {tmp_path}/once 2>/dev/null && sed -i s/42/43/ "{source}"'
    compiler = project.program(
        "my-g++", f'case "$*" in *" -E "*) ;; *"-c "*src/k.cpp*) {saving};; esac\nexec g++ "$@"'
    )
    simple(project, settings=f"toolchain: {{compiler: {compiler}}}")
    assert rebuilt(project) == 43
    project.edit("src/k.cpp", "43", "42")
    assert rebuilt(project) == 42
    assert (tmp_path / "farmed").exists() == prefixed


# Custom commands


@pytest.mark.parametrize(
    ("command", "script", "name"),
    [
        ("cat spec.txt", "", "spec.txt"),
        ("cat < spec.txt", "", "spec.txt"),
        ("${CMAKE_COMMAND} -E chdir specs cat one", "", "specs/one"),
        ("sh tools/gen -DLAYOUT=spec.txt", '#!/bin/sh\ncat "${1#*=}"', "spec.txt"),
        ("sh tools/gen --spec=spec.txt", '#!/bin/sh\ncat "${1#*=}"', "spec.txt"),
        ("sh tools/gen", '#!/bin/sh\ncat "$(dirname "$0")/table.csv"', "tools/table.csv"),
        ("sh tools/gen specs", '#!/bin/sh\ncat "$1"/*/*', "specs/a/one"),
        (
            "python tools/gen",
            '#!python\nimport sys\nprint(open(sys.path[0] + "/t/" + "a.j2").read())',
            "tools/t/a.j2",
        ),
        (
            "python tools/gen",
            '#!python\nimport glob\nprint(open(max(glob.glob("specs/*.cfg"))).read())',
            "specs/a.cfg",
        ),
        (
            "python tools/gen",
            '#!python\nname = "a"\nprint(open(f"specs/{name}.cfg").read())',
            "specs/a.cfg",
        ),
        ("python tools/gen", '#!python\nname = "a"\nprint(open(name + ".cfg").read())', "a.cfg"),
    ],
)
def test_a_file_that_a_custom_command_or_its_script_names(project, command, script, name):
    generating(project, command)
    project.write("tools/gen", script)
    for value in (1, 2):
        project.write(name, str(value))
        assert rebuilt(project) == value
    assert name in project.manifest(CPU)["sources"]


def test_a_file_that_a_generator_names_which_the_project_compiles(project):
    generating(project, "$<TARGET_FILE:gen>")
    project.edit("CMakeLists.txt", "add_custom", "add_executable(gen gen.cpp)\nadd_custom")
    project.edit("CMakeLists.txt", "OUTPUT value.h", "OUTPUT value.h DEPENDS gen")
    project.write(
        "gen.cpp", '#include <cstdio>\nint main() { putchar(fgetc(fopen("spec.txt", "r"))); }'
    )
    for value in (1, 2):
        project.write("spec.txt", str(value))
        assert rebuilt(project) == value


def test_a_module_a_variable_and_an_optional_file_of_a_generator(project):
    generating(project, "python -B tools/gen.py")
    script = """
        import glob, os
        from tables.sizes import SIZE
        extra = 100 if os.path.exists("extra.cfg") else 0
        tile = int(os.environ.get("DEMO_TILE", 0))
        print(SIZE + tile + extra + 1000 * len(glob.glob("more/*.txt")))
    """
    project.write("tools/gen.py", script)
    for value in (1, 2):
        project.write("tools/tables/sizes.py", f"SIZE = {value}")
        assert rebuilt(project) == value
    assert rebuilt(project, DEMO_TILE=10) == 12
    project.write("extra.cfg", "")
    assert rebuilt(project) == 102
    project.write("more/a.txt", "")
    assert rebuilt(project) == 1102
    (project.root / "extra.cfg").unlink()
    assert rebuilt(project) == 1002


@pytest.mark.parametrize(
    "command",
    [
        "${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:demo> ${CMAKE_SOURCE_DIR}/pkg/made.so",
        "sh ${CMAKE_SOURCE_DIR}/log.sh ${CMAKE_SOURCE_DIR}/pkg/made.so",
        "sh ${CMAKE_SOURCE_DIR}/log.sh ${CMAKE_SOURCE_DIR}/pkg/other.txt ${CMAKE_SOURCE_DIR}/pkg",
    ],
)
def test_a_file_that_a_command_names_in_order_to_write_it_is_no_source(project, command):
    project.write("pkg/__init__.py", "")
    project.write("log.sh", 'date +%N > "$1"')
    own_project(
        project,
        f"add_custom_command(TARGET demo POST_BUILD COMMAND {command})",
        FROM_A_MACRO.replace("VALUE", "1"),
    )
    assert rebuilt(project) == 1
    (made,) = [path for path in (project.root / "pkg").iterdir() if path.suffix != ".py"]
    made.unlink()
    project.archmatrix("test", CPU, ARCHMATRIX_NO_BUILD=1)


def test_a_command_that_adds_a_file_to_a_named_folder_each_time_still_builds(project):
    project.write("logs/README", "")
    project.write("log.sh", 'touch "$1/$(date +%N).txt"')
    command = "sh ${CMAKE_SOURCE_DIR}/log.sh ${CMAKE_SOURCE_DIR}/logs"
    own_project(
        project,
        f"add_definitions(-DVALUE=1)\nadd_custom_command(TARGET demo POST_BUILD COMMAND {command})",
    )
    assert "1 passed" in project.archmatrix("test", CPU).text


# Configuring


@pytest.mark.parametrize(
    "reading",
    [
        "macro(setting name)\nset(value $ENV{${name}})\nendmacro()\nsetting(DEMO_TILE)",
        "foreach(each TILE)\nset(value $ENV{DEMO_${each}})\nendforeach()",
        "string(TOUPPER demo_tile name)\nset(value $ENV{${name}})",
        'execute_process(COMMAND sh -c "echo -n $DEMO_TILE" OUTPUT_VARIABLE value)',
    ],
)
def test_a_variable_whose_name_is_computed_or_given_to_a_program(project, reading):
    own_project(project, reading + "\ntarget_compile_definitions(demo PRIVATE VALUE=1${value})")
    assert rebuilt(project) == 1
    assert rebuilt(project, DEMO_TILE=6) == 16
    project.archmatrix("test", CPU, expect=1, ARCHMATRIX_NO_BUILD=1)


@pytest.mark.parametrize(
    ("looking", "name"),
    [
        ("find_library(found acme PATHS {}/lib)", "lib/libacme.a"),
        ("find_path(found acme/api.h PATHS {}/include)", "include/acme/api.h"),
        ("find_program(found acme-gen PATHS {}/bin)", "bin/acme-gen"),
        (
            "find_package(Acme QUIET PATHS {})\nset(found ${{Acme_FOUND}})",
            "lib/cmake/acme-1.2/AcmeConfig.cmake",
        ),
        ("if(EXISTS {}/share/switch)\nset(found 1)\nendif()", "share/switch"),
        ("file(GLOB found {}/share/*.dat)", "share/a.dat"),
        ("include(CheckIncludeFileCXX)\ncheck_include_file_cxx(acme.h found)", "include/acme.h"),
    ],
)
def test_what_cmake_looked_for_outside_the_checkout_comes_and_goes(
    project, tmp_path, looking, name
):
    prefix = tmp_path / "prefix"
    for folder in ("include", "lib/cmake"):
        (prefix / folder).mkdir(parents=True)
    project.env["CPLUS_INCLUDE_PATH"] = prefix / "include"
    answering = (
        "if(found)\ntarget_compile_definitions(demo PRIVATE VALUE=2)\n"
        "else()\nadd_definitions(-DVALUE=1)\nendif()"
    )
    own_project(project, f"{looking.format(prefix)}\n{answering}")
    assert rebuilt(project) == 1
    (prefix / name).parent.mkdir(parents=True, exist_ok=True)
    (prefix / name).touch(0o755)
    assert rebuilt(project) == 2
    (prefix / name).unlink()
    assert rebuilt(project) == 1


def test_a_file_that_goes_just_after_cmake_has_seen_it(project):
    project.write("switch", "")
    text = (
        "if(EXISTS ${CMAKE_SOURCE_DIR}/switch)\n"
        "add_definitions(-DVALUE=2)\nelse()\nadd_definitions(-DVALUE=1)\nendif()"
    )
    own_project(project, text + "\nexecute_process(COMMAND rm -f ${CMAKE_SOURCE_DIR}/switch)")
    assert rebuilt(project) == 1


def test_a_file_that_a_dependency_comes_to_install(project):
    looking = (
        "find_file(found acme.h)\n"
        "if(found)\nadd_definitions(-DVALUE=2)\nelse()\nadd_definitions(-DVALUE=1)\nendif()"
    )
    own_project(project, looking)
    project.edit("matrix.yaml", "test:", "dependencies: {acme: {source: ../acme}}\ntest:")
    for value, name in ((1, "other.h"), (2, "acme.h")):
        project.write(f"../acme/{name}", "")
        cmake_lists(project, f"install(FILES {name} DESTINATION include)", "../acme")
        assert rebuilt(project) == value


def test_the_commit_that_cmake_asks_git_for(project):
    asking = (
        "execute_process(COMMAND git rev-list --count HEAD "
        "OUTPUT_VARIABLE count OUTPUT_STRIP_TRAILING_WHITESPACE)"
    )
    own_project(project, asking + "\ntarget_compile_definitions(demo PRIVATE VALUE=${count})")
    project.run("git", "init")
    for count in (1, 2):
        git(project.root, "commit", "--allow-empty", "--message=step")
        assert rebuilt(project) == count
