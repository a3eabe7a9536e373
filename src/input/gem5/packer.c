// Every outcome has a TNT packet of its own, because a CYC times only the first outcome of one.
// Returns are not compressed.
#include "input/gem5/packer.h"

#include "packet/hint.h"
#include "packet/prediction.h"
#include "packet/write.h"
#include "perfdata/record.h"

#define PSB_PERIOD_BYTES 16384
#define NO_CODE_VADDR 8 // where a decoder finds none, and so counts a gap
#define STEP_ROOM (128 + WRITE_SLACK_BYTES + PADDING_BYTES) // with a PSB+

static uint8_t *put_cycles(struct packer *packer, uint8_t *out, uint64_t tsc)
{
	if (tsc <= packer->tsc)
		return out;
	out = write_cyc(out, tsc - packer->tsc);
	packer->tsc = tsc;
	return out;
}

/** Puts a PSB+. Tracing is on at @vaddr, or off for 0. */
static uint8_t *put_psb(struct packer *packer, uint8_t *out, uint64_t vaddr)
{
	out = write_tsc(write_psb(out), packer->tsc);
	out = write_mode_64_bit(write_cbr(out, packer->core_ratio));
	// perf expands this address against the one from before the PSB, so it must stand alone.
	if (vaddr)
		out = write_ip_as(out, HEADER_FUP, ip_form_alone(vaddr), vaddr);
	packer->last_ip = vaddr;
	packer->bytes_to_psb = PSB_PERIOD_BYTES;
	return write_psbend(out);
}

static uint8_t *put_prediction_state(const struct packer *packer, uint8_t *out)
{
	return packer->knows_predictions ? write_mnt(out, prediction_pack(PREDICTIONS_KNOWN, 0))
					 : out;
}

/** Starts tracing at @vaddr, by a PSB, which some decoders need after a gap. */
static uint8_t *put_start(struct packer *packer, uint8_t *out, uint64_t vaddr, uint64_t tsc)
{
	packer->tsc = MAX(packer->tsc, tsc);
	out = write_ip_as(put_psb(packer, out, 0), HEADER_TIP_PGE, ip_form_alone(vaddr), vaddr);
	packer->last_ip = vaddr;
	return put_prediction_state(packer, out);
}

static uint8_t *put_branch(struct packer *packer, uint8_t *out, const struct step *step,
			   uint64_t tsc)
{
	if (step->is_mispredicted && packer->knows_predictions)
		out = write_mnt(out, prediction_pack(PREDICTION_MISSED, step->vaddr));
	out = put_cycles(packer, out, tsc);
	if (step->kind == STEP_DIRECT)
		return write_mnt(out, hint_pack(HINT_DIRECT_BRANCH, step->vaddr));

	out = step->kind == STEP_CONDITIONAL
		      ? write_tnt(out, step->is_taken, 1)
		      : write_ip(out, HEADER_TIP, step->target, &packer->last_ip);
	// A decoder finds no code at the target, and so counts the gap that there is.
	if (step->kind == STEP_LEAVING)
		return write_disable(out);
	return packer->bytes_to_psb
		       ? out
		       : put_prediction_state(packer, put_psb(packer, out, step->target));
}

static uint8_t *put_place(struct packer *packer, uint8_t *out, const struct step *step,
			  uint64_t tsc)
{
	return write_ip(put_cycles(packer, out, tsc), HEADER_FUP, step->vaddr, &packer->last_ip);
}

static uint8_t *put_stop(uint8_t *out, const struct step *step)
{
	out = write_disable(out);
	return step->hint ? write_mnt(out, step->hint) : out;
}

static uint8_t *put_step(struct packer *packer, uint8_t *out, const struct step *step, uint64_t tsc)
{
	switch (step->kind) {
	case STEP_IDLE:
		return write_mnt(put_cycles(packer, out, tsc), hint_pack(HINT_IDLE, 0));
	case STEP_START:
	case STEP_ENTER:
		return put_start(packer, out, step->vaddr, tsc);
	case STEP_RESUME:
		return write_ip(out, HEADER_TIP_PGE, step->vaddr, &packer->last_ip);
	case STEP_SYSCALL:
		return put_stop(put_cycles(packer, out, tsc), step);
	case STEP_STOP:
		return put_stop(put_place(packer, out, step, tsc), step);
	case STEP_LOST:
		return write_disable(
			write_ip(out, HEADER_TIP_PGE, NO_CODE_VADDR, &packer->last_ip));
	case STEP_INTERRUPT:
		return write_ip(put_place(packer, out, step, tsc), HEADER_TIP, step->target,
				&packer->last_ip);
	case STEP_FAR:
		return write_ip(put_cycles(packer, out, tsc), HEADER_TIP, step->target,
				&packer->last_ip);
	default:
		return put_branch(packer, out, step, tsc);
	}
}

bool packer_add(struct packer *packer, const struct step *step, uint64_t tsc)
{
	if (!vector_reserve(&packer->packets, packer->packets.count + STEP_ROOM))
		return false;
	uint8_t *start = packer->packets.items + packer->packets.count;
	size_t size = (size_t)(put_step(packer, start, step, tsc) - start);
	packer->packets.count += size;
	packer->bytes_to_psb -= MIN(size, packer->bytes_to_psb);
	return true;
}

void packer_pad(struct packer *packer)
{
	while (packer->packets.count % PADDING_BYTES)
		packer->packets.items[packer->packets.count++] = HEADER_PAD;
}
