# Completion of ckptfs for bash, on top of bash-completion.
# shellcheck shell=bash

_ckptfs_offer() {
    local word
    for word; do
        [[ $word != "$cur"* ]] || COMPREPLY+=("$word")
    done
}

# The last item of a list such as key=model,cache=a.
_ckptfs_option() {
    local list=$cur item=${cur##*,} i
    local cur=${item#*=}
    case $item in
    cache=*) _ckptfs_offer auto always never ;;
    simd=*) _ckptfs_offer portable neon avx2 avx512 ;;
    recipe=*)
        _filedir
        _ckptfs_offer llama2c llmc
        ;;
    *=*) ;;
    *)
        _ckptfs_offer key= variant= recipe= threads= simd= cache= allow_other uid= gid= umask=
        [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
        ;;
    esac
    for i in "${!COMPREPLY[@]}"; do
        COMPREPLY[i]=${list%"$cur"}${COMPREPLY[i]}
    done
}

_ckptfs_flag() {
    _ckptfs_offer -o --help --version
    case $1 in
    ls | check) _ckptfs_offer --json ;;
    export) _ckptfs_offer --force ;;
    diff) _ckptfs_offer --json --atol --rtol --key-a --key-b ;;
    cat) ;;
    *) _ckptfs_offer -f --foreground ;;
    esac
}

# The top of the tree. What is below depends on the checkpoint.
_ckptfs_tree() {
    _ckptfs_offer index.json index.txt metadata.json \
        {tensors,f32,f16,bf16,f64,packed,fused,transposed,npy,text,stats,images,models,recipes}/
    [[ ${COMPREPLY[0]-} != */ ]] || compopt -o nospace
}

# Takes the operands before this one, of which the first may be a command.
_ckptfs_operand() {
    case $#:${1-} in
    0:)
        _filedir
        _ckptfs_offer ls cat export check diff
        ;;
    1:ls | 1:cat | [13]:export | 1:check | [12]:diff) _filedir ;;
    *:cat | 2:export) _ckptfs_tree ;;
    1:*) _filedir -d ;;
    esac
}

_ckptfs() {
    local cur prev words cword operands=() i takes_value='^(-o|--atol|--rtol|--key-[ab])$'
    _init_completion -n =: || return
    for ((i = 1; i < cword; i++)); do
        [[ ${words[i]} == -* || ${words[i - 1]} =~ $takes_value ]] || operands+=("${words[i]}")
    done

    if [[ $prev == -o ]]; then
        _ckptfs_option
    elif [[ $prev =~ $takes_value ]]; then
        return
    elif [[ $cur == -* ]]; then
        _ckptfs_flag "${operands[0]-}"
    else
        _ckptfs_operand "${operands[@]}"
    fi
    # Bash replaces only $2, the part of the word after its last = or :.
    COMPREPLY=("${COMPREPLY[@]#"${cur%"$2"}"}")
}

complete -F _ckptfs ckptfs
