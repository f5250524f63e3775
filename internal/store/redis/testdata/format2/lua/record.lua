-- Holders' records, which say what the lock's hash has no room for.
--
--   <stem>records  hash: owner -> '<held since>[,<renewed at>] <label> ', and '!<reason>' if it is revoked
--
-- A holder has none until it is first renewed, swapped or revoked. Records do not bear
-- on exclusion, so a failure to read or store one fails nothing but a revocation.

local function labelOf(owner)
  return match(owner, '^[^|]*|0|(%S*)$')
end

-- clock is now, or zero for a user who may not read the time.
local function clock()
  local known, time = pcall(now)
  return known and time or 0
end

-- recordOf returns an owner's record, or else a new one for a hold of the given age.
local function recordOf(records, owner, age)
  local stored = pcall_('hget', records, owner)
  if type(stored) == 'string' and find(stored, '^[0-9,]+ %S* ') then
    return stored, true
  end
  return int(math.max(clock() - age, 0)) .. ' ' .. (labelOf(owner) or '') .. ' '
end

-- keepRecord makes sure of a holder's record for ms, and returns the reply to its renewal
-- and whether the record is new. While each renewal sets the lock's TTL, that tells when
-- the last one was, and the record need not.
local function keepRecord(records, owner, age, ms, ttlTells)
  local record, stored = recordOf(records, owner, age)
  local stamps = not ttlTells or find(record, '^%d+,')
  if stamps then
    local since, rest = match(record, '^(%d*)%S*(.*)$')
    record = since .. ',' .. int(clock()) .. rest
  end
  if stamps or not stored then
    pcall_('hset', records, owner, record)
  end
  pcall_('pexpire', records, ms)
  local reason = match(record, '^%S* %S* !(.*)$')
  return reason and {'revoked', reason} or 1, not stored
end
