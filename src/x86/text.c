// Disassembly, by Zydis.
#include "x86/text.h"

#include <Zydis/Zydis.h>
#include <stdio.h>
#include <string.h>

/** AT&T syntax has a star before the operand of an indirect branch, which Zydis 4.0 leaves out. */
static void mark_indirect(char text[X86_TEXT_BYTES])
{
	char *operand = strrchr(text, ' ');
	if (!operand || operand[1] == '*' || strlen(text) + 2 > X86_TEXT_BYTES)
		return;
	memmove(operand + 1, operand, strlen(operand) + 1);
	operand[1] = '*';
}

const char *x86_text(enum x86_mode mode, const uint8_t *bytes, size_t size, uint64_t vaddr,
		     char text[X86_TEXT_BYTES])
{
	static const ZydisMachineMode machines[] = { ZYDIS_MACHINE_MODE_LONG_64,
						     ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
						     ZYDIS_MACHINE_MODE_LONG_COMPAT_16 };
	static const ZydisStackWidth stacks[] = { ZYDIS_STACK_WIDTH_64, ZYDIS_STACK_WIDTH_32,
						  ZYDIS_STACK_WIDTH_16 };
	ZydisDecoder decoder;
	ZydisFormatter formatter;
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, machines[mode], stacks[mode]);
	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_ATT);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL,
				  ZYAN_TRUE);
	const ZydisFormatterProperty paddings[] = { ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
						    ZYDIS_FORMATTER_PROP_ADDR_PADDING_RELATIVE,
						    ZYDIS_FORMATTER_PROP_DISP_PADDING,
						    ZYDIS_FORMATTER_PROP_IMM_PADDING };
	for (size_t i = 0; i < sizeof(paddings) / sizeof(*paddings); i++)
		ZydisFormatterSetProperty(&formatter, paddings[i], ZYDIS_PADDING_DISABLED);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &insn, operands)) ||
	    !ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &insn, operands,
							  insn.operand_count_visible, text,
							  X86_TEXT_BYTES, vaddr, NULL)))
		snprintf(text, X86_TEXT_BYTES, "(unknown)");
	else if (insn.meta.branch_type && insn.operand_count_visible &&
		 (operands->type == ZYDIS_OPERAND_TYPE_REGISTER ||
		  operands->type == ZYDIS_OPERAND_TYPE_MEMORY))
		mark_indirect(text);
	return text;
}
